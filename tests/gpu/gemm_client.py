"""Makes one GEMM, described in JSON, and prints its status, a digest of its result and its time.

Elements are small integers, so that every sum is exact in any order and right results agree in
every bit. Some elements are also worked out here, for calls that cuBLAS itself refuses.
"""

import ctypes as c
import hashlib
import json
import random
import struct
import sys
from pathlib import Path

from blas_client import SIZES, Blas, Lt, Operand, captured, check, cuda, made, read, start, upload

FORMATS = {"f64": "d", "f32": "f", "f16": "e", "i32": "i", "i8": "b"}
COMPUTE = {"f64": 70, "f32": 68, "i32": 72}
FULL_PRECISION_REDUCTION = 16
ALPHA, BETA = 2, -1
SAMPLES = 64


def value_of(byte):
    return byte % 16 - 8


def encode(number, type_):
    if type_ in FORMATS:
        return struct.pack(FORMATS[type_], number)
    bits = int.from_bytes(struct.pack("f", number), "little")
    if type_ == "bf16":
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to_bytes(2, "little")
    # e4m3, for the integers that it holds.
    return bytes([(number < 0) << 7 | (bits >> 20 & 0x7FF) - (120 << 3) if number else 0])


class Matrix:
    def __init__(self, draw, type_, rows, columns, pad):
        self.size, self.ld = SIZES[type_], rows + pad
        self.codes = draw.randbytes(self.ld * columns)
        data = bytearray(len(self.codes) * self.size)
        for i in range(self.size):
            table = bytes(encode(value_of(byte), type_)[i] for byte in range(256))
            data[i :: self.size] = self.codes.translate(table)
        self.operand = Operand(upload(bytes(data)), type_, self.ld, 0, rows, columns)

    def at(self, row, column, transposed=False):
        return value_of(
            self.codes[column + row * self.ld if transposed else row + column * self.ld]
        )


def find_cublas():
    """The newest that starts here: on the library path, in a toolkit or among Python's packages."""
    for major in (13, 12, 11):
        name = f"libcublas.so.{major}"
        in_wheels = (path for root in sys.path for path in Path(root).glob(f"nvidia/*/lib/{name}"))
        for path in (name, f"/usr/local/cuda/lib64/{name}", *map(str, in_wheels)):
            try:
                Blas(path)
            except (OSError, AssertionError):
                continue
            return path
    return None


def milliseconds(action, stream, repeats=5):
    begin, end = (made(cuda.cuEventCreate, 0) for _ in range(2))

    def once():
        check(cuda.cuEventRecord, begin, stream)
        for _ in range(repeats):
            assert action() == 0
        check(cuda.cuEventRecord, end, stream)
        check(cuda.cuEventSynchronize, end)
        return made(cuda.cuEventElapsedTime, begin, end, kind=c.c_float).value / repeats

    return min(once() for _ in range(repeats))


def multiply(library, entry, types, size, transa=1, pad=0, graph=False, timed=False):
    blas, draw, (m, n, k) = Blas(library), random.Random(1), size
    a_type, b_type, c_type = types.split()
    a = Matrix(draw, a_type, *((k, m) if transa else (m, k)), pad)
    b, result = Matrix(draw, b_type, k, n, 0), Matrix(draw, c_type, m, n, 0)
    operands = [a.operand, b.operand, result.operand]
    scale = c_type if c_type in COMPUTE else "f32"
    scalars = [c.create_string_buffer(encode(number, scale)) for number in (ALPHA, BETA)]
    alpha, beta = map(c.addressof, scalars)
    stream = made(cuda.cuStreamCreate, 0)
    blas.call("cublasSetStream_v2", stream)
    blas.call("cublasSetMathMode", FULL_PRECISION_REDUCTION)
    lt = Lt(library.replace("libcublas.", "libcublasLt."))

    def call():
        if entry != "cublasLtMatmul":
            shape = {"transa": transa, "transb": 0, "m": m, "n": n, "k": k}
            return blas.gemm(
                entry, **shape, alpha=alpha, beta=beta, operands=operands, compute=COMPUTE[scale]
            )
        in_place = [*operands, result.operand]
        with lt.described(COMPUTE[scale], scale, in_place, transa=transa) as descriptors:
            return lt.matmul(descriptors, alpha, beta, in_place, stream=stream)

    status, launch = captured(stream, call) if graph else (call(), lambda: None)
    if status != 0:
        return {"status": status}
    launch()
    check(cuda.cuCtxSynchronize)
    data = read(result.operand.address, m * n * result.size)

    def is_right(row, column):
        total = sum(a.at(row, i, transa) * b.at(i, column) for i in range(k))
        wanted = encode(ALPHA * total + BETA * result.at(row, column), c_type)
        return data.startswith(wanted, (row + column * m) * result.size)

    samples = [(m - 1, n - 1), *((draw.randrange(m), draw.randrange(n)) for _ in range(SAMPLES))]
    return {
        "status": 0,
        "right": all(is_right(*sample) for sample in samples),
        "digest": hashlib.sha256(data).hexdigest(),
        "ms": milliseconds(call, stream) if timed else None,
    }


def describe():
    name = c.create_string_buffer(99)
    check(cuda.cuDeviceGetName, name, 99, 0)
    return {"library": find_cublas(), "simulated": b"simulated" in name.value}


if __name__ == "__main__":
    start()
    print(json.dumps(multiply(**json.loads(sys.argv[1])) if sys.argv[1:] else describe()))
