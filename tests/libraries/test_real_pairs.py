"""NVIDIA's own cuBLAS of CUDA 10.2, 11.2 and 11.8, in the ways that frameworks load them. No GPU."""

import os
import subprocess
import sys

import cc
import pytest
import shimmed
from library_events import files, needs_none_installed
from places import NVCC, fetched

OLD, OLD_LT = "libcublas.so.11.4.1.1043", "libcublasLt.so.11.4.1.1043"
NEW, NEW_LT = "libcublas.so.11.11.3.6", "libcublasLt.so.11.11.3.6"
TEN, TEN_LT = "libcublas.so.10.2.2.89", "libcublasLt.so.10.2.2.89"

# As Paddle does, it opens cuBLAS by name. It prints the file behind its cublasSgemm, the version
# that this reports, and the libcublasLt files in the process.
FRAMEWORK = r"""
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const char* name_of(const char* path) { return basename(realpath(path, 0)); }
static int show(struct dl_phdr_info* info, size_t size, void* data) {
  if (strstr(info->dlpi_name, "libcublasLt")) printf(" %s", name_of(info->dlpi_name));
  return 0;
}
void report(const char* name) {
  void* library = dlopen(name, RTLD_LAZY);
  if (dlerror() || !library) exit(3);
  Dl_info info;
  int major, minor, (*property)(int, int*) = dlsym(library, "cublasGetProperty");
  dladdr(dlsym(library, "cublasSgemm_v2"), &info);
  property(0, &major), property(1, &minor);
  printf("%s %d.%d", name_of(info.dli_fname), major, minor);
  dl_iterate_phdr(show, 0);
}
"""
HOST = """
#include <dlfcn.h>
int main(int n, char** w) {
  void* last;
  for (int i = 2; i < n; ++i) if (!(last = dlopen(w[i], RTLD_NOW))) return 2;
  ((void (*)(char*))dlsym(last, "report"))(w[1]);
}
"""


def toolkit(release):
    return fetched(f"cuda-{release}") / "lib"


@pytest.fixture
def framework(tmp_path):
    """Runs a framework for CUDA 11.2 after the libraries in `before`: (alone, under the shim)."""
    (tmp_path / "runtime").mkdir()
    runtime = tmp_path / "runtime" / "libcudart.so.11.0"
    os.symlink(toolkit("11.2") / "libcudart.so.11.0", runtime)
    host = cc.program(tmp_path / "host", HOST)

    def run(*before, name="libcublas.so", flags=None, **env):
        flags = cc.linked_to(runtime) if flags is None else flags
        library = cc.library(tmp_path / "libpaddle.so", FRAMEWORK, *flags)
        command = (host, name, *before, library)
        return shimmed.run(*command, env=env, preload=None), shimmed.run(*command, env=env)

    return run


def torch(tmp_path, *names):
    """A library that brings CUDA 11.8's, by an RPATH as PyTorch's wheels do."""
    needed = cc.linked_to(*(toolkit("11.8") / name for name in names))
    return cc.library(tmp_path / "libtorch.so", "", *needed, "-Wl,--disable-new-dtags")


@pytest.mark.parametrize(
    "brought", [["libcublasLt.so.11"], ["libcublas.so.11", "libcublasLt.so.11"]]
)
def test_the_systems_older_cublas_does_not_join_the_lt_of_another_framework(
    brought, framework, tmp_path
):
    alone, done = framework(torch(tmp_path, *brought), LD_LIBRARY_PATH=toolkit("11.2"))
    assert alone.out.startswith(OLD) and alone.out.endswith(NEW_LT) and OLD_LT not in alone.out
    assert done.out == f"{NEW} 11.11 {NEW_LT}"
    (failure,), (repair,) = done.of("failure"), done.of("repair")
    assert (failure["api"], failure["cause"]) == ("dlopen", "cublas-mixed-libraries")
    assert files(failure, "faulty") == [OLD, NEW_LT]
    assert [one["release"] for one in failure["libraries"]] == ["11.4.1.1043", "11.11.3.6"]
    assert (repair["method"], repair["failure"]) == ("library", failure["id"])
    assert files(repair, "served") == [NEW, NEW_LT]
    assert len(done.messages) == 1 and OLD in done.err and NEW_LT in done.err


def test_a_cublas_opened_by_its_path_keeps_its_own_lt_whatever_the_library_path_has(framework):
    alone, done = framework(name=toolkit("11.2") / OLD, LD_LIBRARY_PATH=toolkit("11.8"))
    assert alone.out.endswith(NEW_LT)
    assert (done.out, done.causes) == (f"{OLD} 11.4 {OLD_LT}", {"cublas-mixed-libraries"})


def test_a_framework_for_cuda_11_gets_cublas_11_where_the_plain_name_leads_to_10(framework):
    alone, done = framework(
        LD_LIBRARY_PATH=toolkit("10.2"), GPUSHIM_LIBRARIES=toolkit("11.8").parent
    )
    assert alone.out == f"{TEN} 10.2 {TEN_LT}"
    assert done.out == f"{NEW} 11.11 {NEW_LT}"
    (failure,) = done.of("failure")
    assert (failure["cause"], files(failure, "faulty")) == ("cublas-wrong-major", [TEN])
    assert "libpaddle.so needs cuBLAS 11" in failure["message"]


@pytest.mark.parametrize("code", ["sm_80", "compute_80"])
def test_a_framework_with_a_static_runtime_is_known_by_its_device_code(code, framework, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    command = [NVCC, "-fatbin", "-arch=compute_80", f"-code={code}", "k.cu", "-o", "k.fatbin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (tmp_path / "k.s").write_text(
        f'.section .nv_fatbin,"a"\n.incbin "{tmp_path}/k.fatbin"\n.section .note.GNU-stack\n'
    )
    major = subprocess.check_output([NVCC, "--version"], text=True).split("release ")[1][:2]
    _, done = framework(flags=[tmp_path / "k.s"], LD_LIBRARY_PATH=toolkit("10.2"))
    assert f"needs cuBLAS {major}" in done.of("failure")[0]["message"]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"GPUSHIM_REPAIR": "off"}, "GPUSHIM_REPAIR"),
        ({"GPUSHIM_SKIP": "method=library"}, "GPUSHIM_SKIP"),
    ],
)
def test_with_the_repair_turned_off_the_load_is_only_explained(env, reason, framework):
    alone, done = framework(
        LD_LIBRARY_PATH=toolkit("10.2"), GPUSHIM_LIBRARIES=toolkit("11.8"), **env
    )
    assert (done.out, done.causes, done.methods) == (alone.out, {"cublas-wrong-major"}, set())
    assert reason in done.of("refusal")[0]["reason"] and "nvidia-cublas-cu11" in done.err


def test_a_mix_with_no_better_library_is_explained_and_left(framework, tmp_path):
    needs_none_installed("libcublas.so.11")
    (tmp_path / "lone").mkdir()
    lone = cc.library(tmp_path / "lone" / "libcublasLt.so.11", "")
    os.symlink(lone.rename(lone.with_name("libcublasLt.so.11.9.2.110")), lone)
    _, done = framework(lone, LD_LIBRARY_PATH=toolkit("11.2"))
    assert done.out.startswith(OLD) and done.of("failure")[0]["cause"] == "cublas-mixed-libraries"
    assert "found no libcublas that matches" in done.err


@pytest.mark.parametrize("tags", ["--disable-new-dtags", "--enable-new-dtags"])
def test_a_healthy_load_follows_rpath_and_runpath_as_without_the_shim(tags, framework, tmp_path):
    os.symlink(toolkit("11.8"), tmp_path / "bundled")
    flags = [f"-Wl,{tags},-rpath,$ORIGIN/bundled"]
    alone, done = framework(
        flags=flags, LD_LIBRARY_PATH=toolkit("11.2") if "enable" in tags else ""
    )
    assert alone.out == (f"{OLD} 11.4 {OLD_LT}" if "enable" in tags else f"{NEW} 11.11 {NEW_LT}")
    assert (done.out, done.err, done.events) == (alone.out, "", [])


def test_two_majors_in_one_process_are_no_conflict(framework):
    alone, done = framework(toolkit("10.2") / TEN_LT, LD_LIBRARY_PATH=toolkit("11.8"))
    assert (done.out, done.events) == (
        f"{NEW} 11.11 {TEN_LT} {NEW_LT}",
        [],
    ) and alone.out == done.out


def test_a_linked_program_with_a_mixed_pair_is_handed_over_at_its_first_handle(tmp_path):
    source = r"""
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    int cublasCreate_v2(void**), cublasSgemm_v2();
    int main() {
      void* handle;
      Dl_info info;
      cublasCreate_v2(&handle);
      dladdr(cublasSgemm_v2, &info);
      puts(basename(realpath(info.dli_fname, 0)));
    }"""
    needed = [toolkit("11.2") / OLD, toolkit("11.8") / NEW_LT]
    program = cc.program(tmp_path / "main", source, *needed, "-fPIC", "-Wl,--allow-shlib-undefined")
    for library, name in zip(needed, ["libcublas.so.11", "libcublasLt.so.11"], strict=True):
        os.symlink(library, tmp_path / name)
    env = {"LD_LIBRARY_PATH": tmp_path, "CUDA_VISIBLE_DEVICES": ""}
    assert shimmed.run(program, env=env, preload=None).out == f"{OLD}\n"
    done = shimmed.run(program, env=env)
    assert (done.out, files(done.of("repair")[0], "served")) == (f"{NEW}\n", [NEW, NEW_LT])


def test_nvidias_cublas_12_takes_over_from_its_13_on_a_simulated_pascal():
    """Neither starts on simgpu, so this shows the exchange alone. cuSOLVER must not hinder it."""
    thirteen = NVCC.resolve().parents[1] / "lib64"
    if not all((thirteen / name).exists() for name in ("libcublas.so.13", "libcusolver.so.12")):
        pytest.skip("the toolkit has no cuBLAS 13 and cuSOLVER")
    script = """if True:
        import ctypes as c, sys
        c.CDLL("libcuda.so.1").cuInit(0)
        cublas, _ = (c.CDLL(f"{sys.argv[1]}/{name}") for name in ("libcublas.so.13", "libcusolver.so.12"))
        ask, major = cublas.cublasGetProperty, c.c_int()
        for _ in range(2):
            ask(0, c.byref(major))
            print(major.value)
            cublas.cublasCreate_v2(c.byref(c.c_void_p()))
    """
    env = {"GPUSHIM_LIBRARIES": fetched("pytorch")}
    done = shimmed.run(
        sys.executable, "-Sc", script, thirteen, sim="--gpu sm_60 --driver 13.0", env=env
    )
    assert (done.out, done.methods) == ("13\n12\n", {"library"}), done.err
