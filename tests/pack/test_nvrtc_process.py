"""NVRTC runs outside the program, on the mock driver."""

import shutil

import mocked
import pytest
import shimmed
from mock_nvrtc import PTX, install_nvrtc
from packing import pack, reasons
from places import SHIM

PROGRAM = r"""
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
long result, *out = &result, **argument = &out;
char* ptx;
long run(const char* name) {
  CUmodule module;
  CUfunction kernel;
  char* text = strdup(ptx);
  memcpy(strstr(text, "answer"), name, 6);
  if (cuModuleLoadData(&module, text) || cuModuleGetFunction(&kernel, module, name)) return -1;
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void**)&argument, 0) ? -1 : result;
}
int main(int count, char** words) {
  ptx = words[1];
  BODY;
}
"""


def run(folder, body, compilation="", env=None, **options):
    install_nvrtc(folder, compilation)
    sources = {"answer": PTX % (70, 7), "broken": (PTX % (70, 8)).replace("answer", "broken")}
    entries = [{"match": name, "source": f"{name}.cu"} for name in sources]
    variables = pack(folder, *entries, **sources) | (env or {})
    variables |= {"GPUSHIM_LIBRARIES": folder, "GPUSHIM_SKIP": "method=lower-target"}
    program = mocked.program(folder / "program", PROGRAM.replace("BODY", body))
    done = shimmed.run(program, PTX % (80, 3), env=variables, **options)
    assert done.status == 0, done.err
    return done


@pytest.mark.parametrize(
    ("start", "fault", "words"),
    [
        ("", "raise(SIGKILL)", "libnvrtc.so.12.2.0 was killed by signal 9"),
        ("", "abort()", "libnvrtc.so.12.2.0 was killed by signal 6"),
        ("", "exit(0)", "libnvrtc.so.12.2.0 gave no answer"),
        ("", "return 6", "it failed with status 6"),
        ("", "pause()", "libnvrtc.so.12.2.0 was stopped after 3 seconds"),
        ("signal(SIGCHLD, SIG_IGN);", "abort()", "libnvrtc.so.12.2.0 gave no answer"),
    ],
)
def test_a_compiler_that_crashes_or_hangs_costs_one_repair(start, fault, words, tmp_path):
    body = start + 'printf("%ld ", run("broken")); printf("%ld", run("answer"))'
    compilation = f'if (strstr(ptx, "broken")) {fault}'
    done = run(tmp_path, body, compilation, {"GPUSHIM_COMPILE_SECONDS": 3})
    assert done.out == "-1 7"
    assert words in reasons(done) and words in done.err


def test_the_compilers_stack_can_be_walked_to_its_end(tmp_path):
    walk = "void* frames[99]; backtrace(frames, 99)"
    assert run(tmp_path, 'printf("%ld", run("answer"))', walk).out == "7"


def test_a_compiler_that_lacks_a_library_fails_in_its_own_words(tmp_path):
    opening = 'if (!dlopen("libnvrtc-builtins.so.12.2", RTLD_NOW)) return 7'
    done = run(tmp_path, 'printf("%ld", run("answer"))', opening)
    assert done.out == "-1"
    assert reasons(done).endswith("cannot compile it: it failed with status 7")


def test_the_compiler_is_never_loaded_into_the_program(tmp_path):
    body = """
        printf("%ld\\n", run("answer"));
        FILE* maps = fopen("/proc/self/maps", "r");
        for (int letter; (letter = getc(maps)) != EOF;) putchar(letter)
    """
    result, maps = run(tmp_path, body).out.split("\n", 1)
    assert result == "7" and "libgpushim" in maps and "libnvrtc" not in maps


def test_sixty_four_ranks_that_start_together_compile_a_source_once(tmp_path):
    body = """
        int status, failed = 0;
        for (int rank = 0; rank < 64; ++rank) if (fork() == 0) _exit(run("answer") != 7);
        while (wait(&status) > 0) failed += status != 0;
        printf("%d", failed)
    """
    tally = tmp_path / "tally"
    note = f'write(open("{tally}", O_WRONLY | O_CREAT | O_APPEND, 0600), "x", 1); usleep(300000)'
    assert run(tmp_path, body, note, {"GPUSHIM_CACHE": tmp_path / "cache"}).out == "0"
    assert tally.read_text() == "x"


@pytest.fixture
def lone_library(tmp_path):
    """A folder that has the library and no command."""
    folder = tmp_path / "my tools"
    folder.mkdir()
    shutil.copyfile(SHIM, folder / "copy.so")
    return folder


def test_the_library_serves_alone_and_by_a_relative_path_that_no_longer_holds(lone_library):
    body = 'chdir("/"); printf("%ld", run("answer"))'
    assert run(lone_library.parent, body, preload="./copy.so", cwd=lone_library).out == "7"


def test_a_library_that_has_been_removed_is_named_as_the_cause(lone_library):
    body = 'unlink("copy.so"); printf("%ld", run("answer"))'
    done = run(lone_library.parent, body, preload="./copy.so", cwd=lone_library)
    assert done.out == "-1"
    assert "copy.so" in reasons(done) and "No such file" in reasons(done)
