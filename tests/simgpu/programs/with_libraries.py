"""Calls CUDA's libraries through ctypes: with_libraries.py ACTION ARGUMENT... prints JSON."""

import json
import sys
from ctypes import (
    CDLL,
    byref,
    c_double,
    c_float,
    c_int,
    c_size_t,
    c_void_p,
    cast,
    create_string_buffer,
)
from pathlib import Path


def statuses(library, *names):
    """Of functions whose first argument is for a result."""
    opened = CDLL(library)
    return [getattr(opened, name)(byref(c_void_p()), 0, 0, 0) for name in names]


def versions(runtime, cublas):
    release, major = c_int(), c_int()
    assert CDLL(runtime).cudaRuntimeGetVersion(byref(release)) == 0
    assert CDLL(cublas).cublasGetProperty(0, byref(major)) == 0
    return [release.value // 1000, major.value]


def vector_products(release):
    runtime, cublas = CDLL(f"libcudart.so.{release}"), CDLL(f"libcublas.so.{release}")
    handle = c_void_p()
    assert cublas.cublasCreate_v2(byref(handle)) == 0

    def managed(kind, values):
        place = c_void_p()
        assert runtime.cudaMallocManaged(byref(place), c_size_t(8 * len(values)), 1) == 0
        array = (kind * len(values)).from_address(place.value)
        array[:] = values
        return array

    found = {}
    for letter, kind in ("S", c_float), ("D", c_double):
        gemv, dot = (getattr(cublas, f"cublas{letter}{name}_v2") for name in ("gemv", "dot"))
        # Two rows and three columns, with a row of padding.
        matrix = managed(kind, [1, 4, -9, 2, 5, -9, 3, 6, -9])
        x = managed(kind, [1, -9, 10, -9, 100])
        plain, transposed, total = managed(kind, [1, 2]), managed(kind, [7, 7, 7]), kind()
        zero, one, two = (byref(kind(value)) for value in range(3))
        assert gemv(handle, 0, 2, 3, two, matrix, 3, x, 2, one, plain, 1) == 0
        assert gemv(handle, 1, 2, 3, one, matrix, 3, x, 2, zero, transposed, 1) == 0
        assert dot(handle, 3, matrix, 3, x, 2, byref(total)) == 0
        assert runtime.cudaDeviceSynchronize() == 0
        found[letter] = [plain[:], transposed[:], total.value]
    return found


def compile_cubin(library, output):
    nvrtc, program, size = CDLL(library), c_void_p(), c_size_t()
    source = b'extern "C" __global__ void answer(int* out) { *out = 6 * 7; }'
    assert nvrtc.nvrtcCreateProgram(byref(program), source, b"answer.cu", 0, None, None) == 0
    option = create_string_buffer(b"-arch=sm_80")
    assert nvrtc.nvrtcCompileProgram(program, 1, byref(cast(option, c_void_p))) == 0
    assert nvrtc.nvrtcGetCUBINSize(program, byref(size)) == 0
    cubin = create_string_buffer(size.value)
    assert nvrtc.nvrtcGetCUBIN(program, cubin) == 0
    Path(output).write_bytes(cubin.raw)


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
