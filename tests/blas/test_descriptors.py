"""NVIDIA's own cuBLASLt makes the descriptors, which needs no GPU. The kernel runs on simgpu."""

import pytest
from places import NVCC, fetched
from running import KERNEL, script

# cublasLtCreate would need a real driver, and the kernel does not use the handle.
PRELUDE = """
import struct
start()
lt = Lt.__new__(Lt)
lt.library, lt.handle = c.CDLL(sys.argv[1]), P(1)
def floats(*values):
    return upload(struct.pack(f"{len(values)}f", *values))
def show(a, b, **attributes):
    result = Operand(floats(10, 20, 30, 40), "f32", 2, rows=2, columns=2)
    operands, scalar = (a, b, result, result), c.c_float(1)
    with lt.described(68, "f32", operands, **attributes) as descriptors:
        status = lt.matmul(descriptors, c.addressof(scalar), c.addressof(scalar), operands)
    print(status, *struct.unpack("4f", read(result.address, 16)))
"""

PLAIN = """
a = Operand(floats(1, 2, 3, 4), "f32", 2, rows=2, columns=2, order=1)
b = Operand(floats(5, 6, 7, 8), "f32", 2, rows=2, columns=2)
show(a, b, transb=1, epilogue=2 | 4, bias=floats(-30, 100))
"""

FP8 = """
one_to_four = Operand(upload(bytes([0x38, 0x40, 0x44, 0x48])), "e4m3", 2, rows=2, columns=2)
show(one_to_four, one_to_four, transa=1, scale_a=floats(2), scale_b=floats(0.25))
show(one_to_four, one_to_four, transa=1, amax=floats(0))
"""


LATER = """
a = Operand(floats(1, 2, 3, 4), "f32", 2, rows=2, columns=2)
show(a, a)
show(a, a, group_beta_stride=1)
show(a, a, batch_invariance=4)
show(a, Operand(**vars(a) | {"group_rows": floats(0)}))
"""


def library(release):
    folder = NVCC.resolve().parents[1] if release == "toolkit" else fetched(f"cuda-{release}")
    found = sorted(folder.glob("lib*/libcublasLt.so.*"))
    if not found:
        pytest.skip(f"{folder} has no cuBLASLt")
    return found[0]


def run(release, text):
    env = {"GPUSHIM_FORCE_GEMM": KERNEL}
    return script(PRELUDE + text, library(release), sim="--gpu sm_80", env=env)


@pytest.mark.parametrize("release", ["11.2", "11.8", "toolkit"])
def test_order_transpose_bias_and_relu_are_read_from_real_descriptors(release):
    # [1 2; 3 4] [5 6; 7 8] + [10 30; 20 40] = [29 52; 63 90], and then the bias and ReLU.
    assert run(release, PLAIN).out == "0 0.0 163.0 22.0 190.0\n"


@pytest.mark.parametrize("release", ["11.8", "toolkit"])
def test_scales_are_read_from_real_descriptors_and_amax_is_refused(release):
    done = run(release, FP8)
    # Half of [1 2; 3 4] [1 3; 2 4] = [5 11; 11 25], and C.
    assert done.out.splitlines() == ["0 12.5 25.5 35.5 52.5", "15 10.0 20.0 30.0 40.0"]
    (refusal,) = done.of("refusal")
    assert "AMAX_D_POINTER" in refusal["reason"]


def test_an_unknown_attribute_is_refused_only_if_it_differs_from_its_default():
    """On simgpu's cuBLASLt 13.11. As in NVIDIA's, attribute 41 starts as 0x8000."""
    env = {"GPUSHIM_FORCE_GEMM": KERNEL}
    done = script(PRELUDE + LATER, "libcublasLt.so.13", sim="--gpu sm_80 --cublas 13.11", env=env)
    # [1 3; 2 4] squared is [7 15; 10 22].
    assert done.out.splitlines() == ["0 17.0 30.0 45.0 62.0", *["15 10.0 20.0 30.0 40.0"] * 3]
    reasons = "attribute 40 ", "BATCH_INVARIANCE_FLAGS", "attribute 9 "
    for words, refusal in zip(reasons, done.of("refusal"), strict=True):
        assert words in refusal["reason"]
