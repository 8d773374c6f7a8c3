"""NVIDIA's own cuDNN and NVRTC behind the wrappers. None of these calls needs a GPU."""

import sys

import cc
import pytest
import shimmed
from places import DEPS, NVCC

TOOLKIT = NVCC.resolve().parents[1] / "lib64"

CUDNN_PROGRAM = r"""
#include <cudnn.h>
#include <stdio.h>
int main() {
  cudnnTensorDescriptor_t tensor;
  cudnnConvolutionDescriptor_t convolution;
  int n, c, h, w, strides[4];
  cudnnDataType_t type;
  printf("%d", cudnnCreateTensorDescriptor(&tensor));
  printf(" %d", cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, 2, 3, 5, 7));
  cudnnGetTensor4dDescriptor(tensor, &type, &n, &c, &h, &w, strides, strides + 1, strides + 2, strides + 3);
  printf(" %d %d", strides[0], cudnnCreateConvolutionDescriptor(&convolution));
  printf(" %d", cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 2, -3, 5, 7));
  printf(" %s", cudnnGetErrorString(CUDNN_STATUS_BAD_PARAM));
}
"""

COMPILE = """
import ctypes as c, sys
nvrtc, program = c.CDLL(sys.argv[1]), c.c_void_p()
nvrtc.nvrtcCreateProgram(c.byref(program), sys.argv[2].encode(), b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 1, (c.c_char_p * 1)(sys.argv[3].encode())))
"""


@pytest.mark.parametrize("parts", [[], ["libcudnn_ops.so.9", "libcudnn_cnn.so.9"]])
def test_a_cudnn_call_is_traced_once_although_its_parts_export_the_same_names(parts, tmp_path):
    if not (TOOLKIT / "libcudnn.so.9").exists():
        pytest.skip("the toolkit has no cuDNN 9")
    libraries = [TOOLKIT / name for name in ["libcudnn.so.9", *parts]]
    program = cc.program(tmp_path / "main", CUDNN_PROGRAM, *cc.linked_to(*libraries))
    done = shimmed.run(program, env={"GPUSHIM_CALLS": "all"})
    assert done.out == shimmed.run(program, preload=None).out
    assert done.out == "0 0 105 0 2000 CUDNN_STATUS_BAD_PARAM"
    calls = [event["api"] for event in done.of("call") if event["api"].startswith("cudnn")]
    assert len(calls) == 5
    (failure,) = (event for event in done.events if event["event"] == "failure")
    assert failure["status"] == {"code": 2000, "name": "CUDNN_STATUS_BAD_PARAM"}
    assert failure["cause"] == "invalid-argument"
    assert list(failure["args"].values())[1:] == [
        "CUDNN_TENSOR_NHWC",
        "CUDNN_DATA_FLOAT",
        2,
        -3,
        5,
        7,
    ]


def compile_with_nvrtc(source, option, **options):
    (library,) = DEPS.glob("venv/lib/*/site-packages/nvidia/cu13/lib/libnvrtc.so.13")
    return shimmed.run(sys.executable, "-Sc", COMPILE, library, source, option, **options)


def test_a_compilation_that_succeeds_leaves_no_trace():
    done = compile_with_nvrtc("__global__ void k() {}", "-arch=compute_80")
    assert (done.out, done.err, done.events) == ("0\n", "", [])


def test_a_mistake_in_the_programs_source_stays_off_the_console_and_the_source_out_of_the_trace():
    done = compile_with_nvrtc("a secret", "-arch=compute_80", env={"GPUSHIM_CALLS": "all"})
    (failure,) = (event for event in done.events if event["event"] == "failure")
    assert (done.out, done.err, failure["expected"]) == ("6\n", "", True)
    assert failure["status"]["name"] == "NVRTC_ERROR_COMPILATION"
    assert "secret" not in str(done.events)


def test_an_option_that_nvrtc_does_not_know_is_explained():
    done = compile_with_nvrtc("__global__ void k() {}", "-arch=sm_999")
    assert done.out == "5\n" and "NVRTC_ERROR_INVALID_OPTION" in done.messages[0]
