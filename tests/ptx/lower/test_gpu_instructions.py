"""The program for real GPUs, proved on simulated ones."""

import subprocess

from places import BUILD
from simulator import simulate

PROGRAM = BUILD / "gpu-suite" / "gpu_instructions"

# Makes every launch succeed without running.
IDLE_LAUNCH = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
static int launch(void) { return 0; }
void* dlsym(void* library, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return strcmp(name, "cuLaunchKernel") ? real(library, name) : launch;
}
"""


def run(options, name, env=None):
    done = simulate(options, PROGRAM, name, env=env)
    return done.returncode, done.stdout.splitlines()


def test_runs_the_native_form_and_each_different_lowering():
    status, lines = run("--gpu sm_90 --driver 12.9", "add.rn.bf16x2")
    # Native, in f32 before and from sm_70, and by fma for sm_80.
    assert (status, lines[1:]) == (0, ["4 passed, 0 failed, 0 skipped"])


def test_runs_the_matrix_cases():
    status, lines = run("--gpu sm_75 --driver 12.9", "movmatrix")
    assert status == 0
    assert lines[-1].endswith(" passed, 0 failed, 0 skipped")
    assert int(lines[-1].split()[0]) >= 2


def test_says_why_it_skips():
    status, lines = run("--gpu sm_70 --driver 12.9", "mbarrier.test_wait.shared.b64 in a loop")
    assert (status, lines[-1]) == (0, "1 passed, 0 failed, 3 skipped")
    assert lines[1].endswith("native: it needs sm_80")
    assert "lowered for sm_50: refused: mbarrier.test_wait" in lines[2]


def test_runs_the_native_form_under_a_driver_older_than_the_cases():
    status, lines = run("--gpu sm_61 --driver 12.0", "dp4a.s32.u32")
    assert (status, lines[-1]) == (0, "2 passed, 0 failed, 0 skipped")


def test_fails_a_wrong_result(tmp_path):
    library = tmp_path / "idle_launch.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"],
        input=IDLE_LAUNCH,
        text=True,
        check=True,
    )
    status, lines = run("--gpu sm_61 --driver 12.9", "dp4a.s32.u32", {"LD_PRELOAD": str(library)})
    assert (status, lines[-1]) == (1, "0 passed, 2 failed, 0 skipped")
    assert lines[1].startswith("FAIL dp4a.s32.u32, native: dp4a.s32.u32 %x")
    assert lines[2].startswith("FAIL dp4a.s32.u32, lowered for sm_50: ")
    assert lines[2].endswith("(the same as native)")


def test_goes_on_with_the_next_case_after_a_fault_ends_the_context():
    faults = "--fail cuMemcpyDtoH=700@3 --fail cuCtxSynchronize=700"
    status, lines = run(f"--gpu sm_61 --driver 12.9 {faults}", "dp4a")
    # Each worker passes one case twice and dies at the start of the next.
    assert (status, lines[-1]) == (1, "4 passed, 2 failed, 0 skipped")
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in lines[1]


def test_fails_without_a_gpu():
    status, lines = run("--gpu none", "dp4a")
    assert (status, lines[-1]) == (1, "0 passed, 1 failed, 0 skipped")
    assert "CUDA_ERROR_NO_DEVICE" in lines[0]


def test_refuses_a_filter_that_matches_nothing():
    assert run("--gpu sm_80", "no such instruction") == (2, [])


def test_needs_only_glibc():
    dynamic = subprocess.check_output(["readelf", "-d", PROGRAM], text=True)
    needed = [line.split("[")[1] for line in dynamic.splitlines() if "NEEDED" in line]
    assert needed
    assert all(name.startswith(("libc.", "libm.", "libdl.", "ld-linux")) for name in needed)
