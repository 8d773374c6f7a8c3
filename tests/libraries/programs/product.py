"""Multiplies [1 3; 2 4] by [5 7; 6 8], as a program that opens its libraries does.

The arguments are steps: a library to open, `device=N`, `sgemm` or `matmul`. Each product prints its
result or the status that stopped it, and the file that served it.
"""

import ctypes as c
import os
import sys

P = c.c_void_p
cuda = c.CDLL("libcuda.so.1")
opened = {}


class Failed(Exception):
    pass


def check(function, *arguments):
    if status := function(*arguments):
        raise Failed(f"{function.__name__}={status}")


def made(function, *arguments):
    result = P()
    check(function, c.byref(result), *arguments)
    return result


def use_device(ordinal):
    check(cuda.cuInit, 0)
    check(cuda.cuCtxSetCurrent, made(cuda.cuDevicePrimaryCtxRetain, ordinal))


def matrix(*values):
    address = made(cuda.cuMemAlloc_v2, c.c_size_t(16))
    check(cuda.cuMemcpyHtoD_v2, address, (c.c_float * 4)(*values), c.c_size_t(16))
    return address


def sgemm(library, function, one, a, b, zero, result):
    handle = made(library.cublasCreate_v2)
    check(library.cublasSetMathMode, handle, int(os.environ.get("MATH_MODE", 0)))
    check(function, handle, 0, 0, 2, 2, 2, one, a, 2, b, 2, zero, result, 2)


def matmul(library, function, one, a, b, zero, result):
    # The descriptors are made before any handle.
    product = made(library.cublasLtMatmulDescCreate, 68, 0)
    layout = made(library.cublasLtMatrixLayoutCreate, 0, *[c.c_int64(2)] * 3)
    handle = made(library.cublasLtCreate)
    operands = (one, a, layout, b, layout, zero, result, layout, result, layout)
    check(function, handle, product, *operands, None, None, c.c_size_t(0), None)


def multiply(how, library, name):
    # The pointer is taken before the first handle is made.
    function = getattr(library, name)
    result, values = matrix(0, 0, 0, 0), (c.c_float * 4)()
    one, zero = c.byref(c.c_float(1)), c.byref(c.c_float(0))
    try:
        how(library, function, one, matrix(1, 2, 3, 4), matrix(5, 6, 7, 8), zero, result)
        check(cuda.cuMemcpyDtoH_v2, values, result, c.c_size_t(16))
        outcome = ",".join(f"{value:g}" for value in values)
    except Failed as failure:
        outcome = failure
    info = (c.c_char_p * 4)()
    c.CDLL(None).dladdr(function, info)
    print(outcome, os.path.basename(os.path.realpath(info[0].decode())))


use_device(0)
for step in sys.argv[1:]:
    if step == "sgemm":
        multiply(sgemm, opened["libcublas"], "cublasSgemm_v2")
    elif step == "matmul":
        multiply(matmul, opened["libcublasLt"], "cublasLtMatmul")
    elif step.startswith("device="):
        use_device(int(step[len("device=") :]))
    else:
        opened[os.path.basename(step).split(".")[0]] = c.CDLL(step)
