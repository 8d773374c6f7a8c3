"""Random matrices in ggml's block formats, with the values that they stand for.

Each format draws its integers and scales, and gives the fields of its blocks and their values.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from reference import F16, F32


def _scales(random, count):
    return F16.encode(random.uniform(0.01, 0.05, (count, 1)))


def _bytes(values):
    return values.astype(np.uint8).reshape(len(values), -1)


def _nibbles(values, run):
    """Each run of values goes into low nibbles, and the next run into the high ones."""
    pairs = values.reshape(len(values), -1, 2, run) & 15
    return _bytes(pairs[:, :, 0] | pairs[:, :, 1] << 4)


def _q4_0(random, count):
    q, scale = random.integers(16, size=(count, 32)), _scales(random, count)
    return [scale, _nibbles(q, 16)], (q - 8) * F16.decode(scale)


def _q5_0(random, count):
    q, scale = random.integers(32, size=(count, 32)), _scales(random, count)
    fifth_bits = np.packbits(q >> 4, axis=1, bitorder="little")
    return [scale, fifth_bits, _nibbles(q, 16)], (q - 16) * F16.decode(scale)


def _q8_0(random, count):
    q, scale = random.integers(-128, 128, (count, 32)), _scales(random, count)
    return [scale, _bytes(q)], q * F16.decode(scale)


def _q4_k(random, count):
    q = random.integers(16, size=(count, 8, 32))
    scale, floor = _scales(random, count), _scales(random, count)
    scales, floors = random.integers(64, size=(2, count, 8))
    heads = [_bytes(six[:, :4] | six[:, 4:] >> 4 << 6) for six in (scales, floors)]
    tails = _nibbles(np.hstack([scales[:, 4:], floors[:, 4:]]), 4)
    values = q * (scales * F16.decode(scale))[..., None] - (floors * F16.decode(floor))[..., None]
    return [scale, floor, *heads, tails, _nibbles(q, 32)], values


def _q6_k(random, count):
    q = random.integers(64, size=(count, 2, 4, 32))
    scale, scales = _scales(random, count), random.integers(-128, 128, (count, 16))
    top_bits = _bytes((q >> 4 << 2 * np.arange(4)[:, None]).sum(2))
    values = (q.reshape(count, 16, 16) - 32) * (scales * F16.decode(scale))[..., None]
    return [_nibbles(q, 64), top_bits, _bytes(scales), scale], values


def _mxfp4(random, count):
    q, exponent = random.integers(16, size=(count, 32)), random.integers(120, 134, (count, 1))
    e2m1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
    return [_bytes(exponent), _nibbles(q, 16)], np.ldexp(e2m1[q], exponent - 127)


def _blocks(fields):
    return np.hstack([field.view(np.uint8) for field in fields])


@dataclass(frozen=True)
class Quant:
    number: int  # in enum ggml_type
    block: int
    draw: Callable
    needs_sums: bool = False  # of the activations, in a tensor-core product

    def matrix(self, random, rows, columns):
        fields, values = self.draw(random, rows * columns // self.block)
        return _blocks(fields), values.reshape(rows, columns)


QUANTS = {
    "q4_0": Quant(2, 32, _q4_0, needs_sums=True),
    "q5_0": Quant(6, 32, _q5_0),
    "q8_0": Quant(8, 32, _q8_0),
    "q4_K": Quant(12, 256, _q4_k, needs_sums=True),
    "q6_K": Quant(14, 256, _q6_k),
    "mxfp4": Quant(39, 32, _mxfp4),
}


def _q8_1(random, count):
    # With powers of two as scales, the scaled sums are exact in f16.
    q = random.integers(-127, 128, (count, 32))
    scale = np.ldexp(1.0, random.integers(-8, -5, (count, 1)))
    return [F16.encode(np.hstack([scale, scale * q.sum(1, keepdims=True)])), _bytes(q)], q * scale


ACTIVATIONS = Quant(9, 32, _q8_1)


def tiled_activations(random, rows, columns, with_sums):
    """As mul_mat_q reads them: 128 values after their four scales, for each row in turn."""
    (scales, q), values = _q8_1(random, rows * columns // 32)
    scales = scales if with_sums else F32.encode(scales[:, :1])
    tiles = _blocks([field.reshape(rows * columns // 128, -1) for field in (scales, q)])
    # The kernel reads whole multiples of its block's size, past the last tile.
    padded = np.pad(tiles.reshape(rows, columns // 128, -1).swapaxes(0, 1).ravel(), (0, 1024))
    return padded, values.reshape(rows, columns)
