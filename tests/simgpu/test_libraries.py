"""simgpu --libraries. The statuses are those of NVIDIA's headers."""

import json
import sys
from pathlib import Path

import cc
import pytest
from places import BUILD, DEPS
from simulator import simulate

CLIENT = Path(__file__).parent / "programs" / "with_libraries.py"
PRINT_VERSIONS = """
#include <stdio.h>
int cudaRuntimeGetVersion(int*), cublasGetProperty(int, int*);
int main() {
  int release = 0, major = 0;
  cudaRuntimeGetVersion(&release);
  cublasGetProperty(0, &major);
  printf("[%d, %d]", release / 1000, major);
}
"""


def ask(options, *action):
    done = simulate(options, sys.executable, "-S", CLIENT, *map(str, action))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(params=[12, 13])
def release(request):
    if not (BUILD / f"sim/runtime/libcudart.so.{request.param}").exists():
        pytest.skip(f"no CUDA {request.param} headers: run tools/setup/install tests")
    return request.param


@pytest.fixture
def own_libraries(tmp_path, release):
    """A program's own runtime and cuBLAS, which say that they are of release 7."""
    runtime = "int cudaRuntimeGetVersion(int* out) { *out = 7000; return 0; }"
    cublas = "int cublasGetProperty(int which, int* out) { *out = 7; return 0; }"
    return [
        cc.library(tmp_path / f"libcudart.so.{release}", runtime),
        cc.library(tmp_path / f"libcublas.so.{release}", cublas),
    ]


def test_simgpu_s_libraries_beat_a_program_s_rpath(own_libraries, release, tmp_path):
    linking = [*cc.linked_to(*own_libraries), "-Wl,--disable-new-dtags"]
    program = cc.program(tmp_path / "program", PRINT_VERSIONS, *linking)
    assert simulate("", program).stdout == "[7, 7]"
    assert simulate("--libraries", program).stdout == f"[{release}, {release}]"


def test_they_beat_a_full_path(own_libraries, release):
    assert ask("", "versions", *own_libraries) == ([7, 7], "")
    assert ask("--libraries", "versions", *own_libraries) == ([release, release], "")


@pytest.mark.parametrize(
    ("library", "function", "not_supported"),
    [
        ("libcuda.so.1", "cuGLInit", 801),
        ("libcudart.so.{}", "cudaGraphicsUnregisterResource", 801),
        ("libcublas.so.{}", "cublasZrotg_v2", 15),
    ],
)
def test_what_is_not_simulated_fails_and_says_so_once(release, library, function, not_supported):
    found, said = ask("--libraries", "statuses", library.format(release), function, function)
    assert found == [not_supported] * 2
    assert said == f"simgpu: {function} is not simulated.\n"


@pytest.mark.parametrize(
    ("file", "function", "name", "status"),
    [
        ("libcudnn.so.9", "cudnnCreate", "cuDNN", 3000),
        ("libcufft.so.11", "cufftPlanMany", "cuFFT", 16),
        ("libcusolver.so.11", "cusolverDnCreate", "cuSOLVER", 9),
        ("libcusparse.so.12", "cusparseCreate", "cuSPARSE", 10),
        ("libcurand.so.10", "curandCreateGenerator", "cuRAND", 204),
    ],
)
def test_other_libraries_load_but_give_no_handle(tmp_path, file, function, name, status):
    source = f"int {function}() {{ return 0; }} int version() {{ return 5; }}"
    action = "statuses", cc.library(tmp_path / file, source), function, "version", function
    assert ask("", *action) == ([0, 5, 0], "")
    said = f"simgpu: {name} is not simulated.\n"
    assert ask("--libraries", *action) == ([status, 5, status], said)


def test_cublas_multiplies_by_vectors(release):
    # [[1, 2, 3], [4, 5, 6]] and [1, 10, 100].
    expected = [[2 * 321 + 1, 2 * 654 + 2], [41, 52, 63], 321]
    assert ask("--libraries", "vector_products", release)[0] == {"S": expected, "D": expected}


@pytest.mark.parametrize(("options", "outcome"), [("", (801, None)), ("--libraries", (0, 42))])
def test_a_cubin_runs_if_the_program_s_nvrtc_made_it(probe, tmp_path, options, outcome):
    compilers = sorted(DEPS.glob("venv/lib/*/site-packages/nvidia/*/lib/libnvrtc.so.*"))
    if not compilers:
        pytest.skip("NVRTC is not installed: run tools/setup/install")
    options += f" --cache {tmp_path}/cache"
    ask(options, "compile_cubin", compilers[0], tmp_path / "answer.cubin")
    found = probe(options, "module", tmp_path / "answer.cubin")
    assert (found["launch"], found["answer"]) == outcome
