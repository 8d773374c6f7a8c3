"""Sizes too large to check in full, several threads, and several GPUs."""

import re

import pytest
from running import CONVERT, KERNEL, script

pytestmark = pytest.mark.parametrize("method", [CONVERT, KERNEL])
MOST_SCRATCH = 256 << 20

PRELUDE = """
import struct
start()
one, zero = c.c_int(1), c.c_int(0)
def int8(blas, entry, size, operands, **more):
    scalars = {"alpha": c.addressof(one), "beta": c.addressof(zero)}
    return blas.gemm(entry, transa=1, transb=0, **dict(zip("mnk", size)), **scalars, operands=operands, compute=72, **more)
def squares(blas, number):
    ones = Operand(upload(bytes([number] * 15)), "i8", 5)
    result = Operand(allocate(36), "i32", 3)
    return int8(blas, "cublasGemmEx", (3, 3, 5), (ones, ones, result)), set(struct.unpack("9i", read(result.address, 36)))
"""

FAR_APART = """
far = 2**31 + 4
a, b, result = allocate(far + 2), upload(bytes([1, 10])), allocate(4 * far + 4)
write(a, bytes([1, 2])), write(a + far, bytes([3, 4]))
blas = Blas("libcublas.so")
def show(*call, **more):
    print(int8(blas, *call, **more), *struct.unpack("2i", read(result, 4) + read(result + 4 * far, 4)))
    write(result, bytes(4)), write(result + 4 * far, bytes(4))
show("cublasGemmEx_64", (1, 2, 2), (Operand(b, "i8", 4), Operand(a, "i8", far), Operand(result, "i32", far)))
show("cublasGemmStridedBatchedEx", (1, 1, 2), (Operand(a, "i8", 4, far), Operand(b, "i8", 4), Operand(result, "i32", 1, far)), batches=2)
"""

# Capturing checks every launch and allocation, and runs nothing. The shim is kept from noticing it.
CAPTURED = """
blas = Blas("libcublas.so")
stream = made(cuda.cuStreamCreate, 0)
blas.call("cublasSetStream_v2", stream)
for m, n, k, batches in (30001, 20001, 40001, 1), (1, 9_000_001, 1, 1), (9_000_001, 1, 1, 1), (1, 1, 600_000_001, 1), (3, 3, 3, 200_000):
    shapes = ("i8", k, m), ("i8", k, n), ("i32", m, n)
    operands = [Operand(allocate(SIZES[t] * rows * columns * batches), t, rows, rows * columns) for t, rows, columns in shapes]
    check(cuda.cuStreamBeginCapture_v2, stream, 0)
    print(int8(blas, "cublasGemmStridedBatchedEx", (m, n, k), operands, batches=batches))
    check(cuda.cuStreamEndCapture, stream, c.byref(P()))
    for operand in operands:
        cuda.cuMemFree_v2(P(operand.address))
"""

THREADS = """
from concurrent.futures import ThreadPoolExecutor
def work(number):
    start(number % 2)
    blas = Blas("libcublas.so")
    return all(squares(blas, number) == (0, {5 * number**2}) for _ in range(3))
print(*ThreadPoolExecutor(4).map(work, range(1, 5)))
"""

RESET = """
for number in 2, 3:
    print(*squares(Blas("libcublas.so"), number))
    check(cuda.cuDevicePrimaryCtxReset_v2, 0)
    start()
"""


def printed(method, text, options="--gpu sm_90"):
    done = script(PRELUDE + text, sim=f"--cublas 13 {options}", env={"GPUSHIM_FORCE_GEMM": method})
    assert done.methods == {method}, done.err
    return done.out.splitlines()


def test_leading_dimensions_and_strides_may_exceed_32_bits(method):
    assert printed(method, FAR_APART) == ["0 21 43"] * 2


def test_huge_products_keep_within_the_grid_limits_and_a_bounded_scratch(method, tmp_path):
    options = f"--gpu sm_90 --log {tmp_path}/log --fail cuStreamIsCapturing=1"
    assert printed(method, CAPTURED, options) == ["0"] * 5
    sizes = re.findall(r"Async 0 bytes=(\d+)", (tmp_path / "log").read_text())
    assert len(sizes) == 1 if method == KERNEL else sizes  # the kernel splits the long k
    assert all(int(size) <= MOST_SCRATCH for size in sizes)


def test_threads_on_two_gpus_each_get_their_own_result(method):
    assert printed(method, THREADS, "--gpu sm_90,sm_120") == ["True True True True"]


@pytest.mark.parametrize("options", ["", "--driver 11.8 --cublas 11"])
def test_a_fallback_works_again_after_the_device_is_reset(method, options):
    assert printed(method, RESET, f"--gpu sm_90 {options}") == ["0 {20}", "0 {45}"]


MANY_SHAPES = """
blas, a, result = Blas("libcublas.so"), upload(bytes(2000)), Operand(allocate(4), "i32", 1)
operands = lambda lda: (Operand(a, "i8", lda), Operand(a, "i8", lda), result)
print({int8(blas, "cublasGemmEx", (1, 1, 1), operands(lda)) for lda in range(1, 1011)})
"""


def test_repairs_past_those_that_are_written_are_counted_as_repairs(method):
    done = script(
        PRELUDE + MANY_SHAPES, sim="--cublas 13 --gpu sm_90", env={"GPUSHIM_FORCE_GEMM": method}
    )
    counted, repaired = (
        sum(row["count"] for event in done.of("summary") for row in event.get(key, []))
        for key in ("omitted", "repaired")
    )
    assert done.out == "{0}\n" and counted == repaired == 10
