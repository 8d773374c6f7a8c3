"""Each of the shim's allocations fails in turn, while it reads a pack and takes a kernel from it."""

import cc
import mocked
import pytest
import shimmed
from mock_nvrtc import PTX, install_nvrtc
from packing import pack
from places import SHIM, SOURCE

# The second try has all the memory that it wants, and meets whatever the first left half made.
PROGRAM = r"""
#include <dlfcn.h>
#include <sys/wait.h>
long result, *out = &result, **argument = &out;
const char* run(CUmodule module) {
  CUfunction kernel;
  result = 0;
  if (cuModuleGetFunction(&kernel, module, "answer")) return "loud";
  if (cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void**)&argument, 0)) return "loud";
  return result == 7 ? "right" : "wrong result";
}
int main(int count, char** words) {
  long (*fail)(long, long) = dlsym(RTLD_DEFAULT, "fail_allocations");
  CUmodule module;
  if (cuModuleLoadData(&module, words[1])) return 1;
  for (int first = 0, status = 0; status != 1 << 8; first++) {
    if (fork() == 0) {
      fail(first, atol(words[2]));
      const char* scarce = run(module);
      int enough = fail(0, 0) <= first;
      dprintf(1, "%s, then %s\n", scarce, count > 3 ? run(module) : "unloaded");
      cuModuleUnload(module);
      _exit(enough);
    }
    wait(&status);
    if (WIFSIGNALED(status)) dprintf(1, "crash at %d\n", first);
  }
}
"""
HOST = """
#include <gpushim/host.h>
GPUSHIM_HOST_FUNCTION(seven, GPUSHIM_HOST_CAPTURABLE) { return **(long**)launch->arguments[0] = 7, 0; }
"""


def donor(folder):
    (folder / "wheel" / "lib").mkdir(parents=True)
    (folder / "wheel" / "lib" / "donor.ptx").write_text(PTX % (70, 7))
    return {"donor": "wheel/"}


def source(folder):
    install_nvrtc(folder)
    (folder / "answer.cu").write_text(PTX % (70, 7))
    return {"source": "answer.cu", "options": ["-Iinclude/", "-DANY"]}


def host(folder):
    cc.library(folder / "libseven.so", HOST, f"-I{SOURCE}/include")
    return {"host": "libseven.so", "symbol": "seven"}


def outcomes(entry, folder, *arguments):
    variables = pack(folder, {"match": "answer", **entry(folder)})
    variables |= {"GPUSHIM_LIBRARIES": folder, "GPUSHIM_TRACE": "off"}
    variables["GPUSHIM_SKIP"] = "method=lower-target"
    preload = f"{SHIM}:{mocked.FOLDER / 'libsoak_scarce_memory.so'}"
    program = mocked.program(folder / "scarce", PROGRAM)
    done = shimmed.run(program, PTX % (80, 3), *arguments, preload=preload, env=variables)
    assert done.status == 0
    return set(done.out.splitlines())


@pytest.mark.parametrize("entry", [donor, source, host])
def test_after_any_one_allocation_fails_the_next_try_is_right(entry, tmp_path):
    found = outcomes(entry, tmp_path, 1 << 30, "again")
    assert found == {"loud, then right", "right, then right"}


def test_when_memory_stays_short_the_program_gets_an_error_and_can_unload(tmp_path):
    assert outcomes(donor, tmp_path, 1) == {"loud, then unloaded", "right, then unloaded"}
