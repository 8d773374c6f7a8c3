"""Every stored value, and every rounding boundary, through the kernels on simgpu."""

import math
import struct

import pytest
from running import CONVERT, KERNEL, script

pytestmark = pytest.mark.parametrize("method", [CONVERT, KERNEL])

# Bits of mantissa, exponent bias, and the code of the largest finite value.
FORMATS = {"e4m3": (3, 7, 0x7E), "e5m2": (2, 15, 0x7B)}

# A column of values times one gives the column back, and a vector of alphas times one rounds it.
PROGRAM = """
import struct
start()
lt = Lt("libcublasLt.so.13")
kind, given = sys.argv[1], bytes.fromhex(sys.argv[2])
def matrix(data, name, rows):
    return Operand(upload(data), name, rows, rows=rows, columns=1)
def run(operands, alpha, **attributes):
    zero = c.c_float(0)
    with lt.described(68, "f32", operands, **attributes) as descriptors:
        assert lt.matmul(descriptors, alpha, c.addressof(zero), operands) == 0
    print(read(operands[3].address, operands[3].rows * SIZES[operands[3].type]).hex())
unit, one = matrix(bytes([0x38]), "e4m3", 1), c.c_float(1)
wide = matrix(bytes(1024), "f32", 256)
run((matrix(bytes(range(256)), kind, 256), unit, wide, wide), c.addressof(one))
count = len(given) // 4
ones = matrix(bytes([0x3C] * count), "e5m2", count)
outputs = matrix(bytes(2 * count), "f16", count), matrix(bytes(count), kind, count)
run((ones, unit, *outputs), upload(given), pointer_mode=3)
"""


def value_of(code, kind):
    """By the OCP 8-bit floating point specification."""
    bits, bias, largest = FORMATS[kind]
    size = code & 0x7F
    exponent, mantissa = size >> bits, size & (2**bits - 1)
    value = math.ldexp(mantissa + (2**bits if exponent else 0), max(exponent, 1) - bias - bits)
    if size > largest:
        value = math.inf if (kind, size) == ("e5m2", 0x7C) else math.nan
    return -value if code & 0x80 else value


def boundaries(kind):
    """Values, each with the code that it rounds to."""
    largest = FORMATS[kind][2]
    for code in range(largest):
        low, high = value_of(code, kind), value_of(code + 1, kind)
        middle = (low + high) / 2
        yield from [(high, code + 1), (middle, code + code % 2)]
        yield from [(middle * (1 - 2**-22), code), (middle * (1 + 2**-22), code + 1)]
    yield from [(1e30, largest), (math.inf, largest), (1e-40, 0)]


@pytest.mark.parametrize("kind", FORMATS)
def test_every_fp8_code_is_read_exactly_and_every_tie_rounds_to_even(method, kind):
    cases = list(boundaries(kind))
    cases += [(-value, code | 0x80) for value, code in cases]
    given = struct.pack(f"{len(cases)}f", *(value for value, _ in cases))
    done = script(
        PROGRAM,
        kind,
        given.hex(),
        sim="--gpu sm_80 --cublas 13",
        env={"GPUSHIM_FORCE_GEMM": method},
    )
    widened, rounded = map(bytes.fromhex, done.out.split())
    wanted = [value_of(code, kind) for code in range(256)]
    assert struct.unpack("256f", widened) == pytest.approx(wanted, rel=0, abs=0, nan_ok=True)
    assert list(rounded) == [code for _, code in cases]
