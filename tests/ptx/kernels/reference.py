"""Number formats, formulas and comparisons, in NumPy's double precision."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Format:
    encode: Callable  # rounds to nearest even
    decode: Callable
    epsilon: float  # half a unit in the last place of 1

    def round(self, values):
        return self.decode(self.encode(values))

    def blank(self, *shape):
        """An output in which an element that is not written fails every comparison."""
        return self.encode(np.full(shape, np.nan))


def _native(dtype):
    def convert(values, to):
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(values).astype(to)

    return Format(
        lambda values: convert(values, dtype),
        lambda array: convert(array, np.float64),
        float(np.finfo(dtype).eps) / 2,
    )


@np.errstate(invalid="ignore")
def _to_bf16(values):
    values = F32.decode(values)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
    return (F32.encode(np.rint(values / step) * step).view(np.uint32) >> 16).astype(np.uint16)


def _from_bf16(bits):
    return F32.decode((bits.astype(np.uint32) << 16).view(np.float32))


F32 = _native(np.float32)
F16 = _native(np.float16)
BF16 = Format(_to_bf16, _from_bf16, 2.0**-8)

# What a few dozen f32 operations may lose, as a share of the largest result.
F32_NOISE = 2e-6


def assert_equal(form, array, expected):
    """`array` is `expected`, correctly rounded."""
    np.testing.assert_array_equal(form.decode(array), form.round(expected))


def assert_close(form, array, expected, noise=F32_NOISE):
    """`array` is `expected` but for its last rounding, and `noise` times the largest result."""
    assert np.isfinite(expected).all()
    slack = noise * np.abs(expected).max()
    np.testing.assert_allclose(form.decode(array), expected, rtol=form.epsilon, atol=slack)


def rounding_cases(random):
    """Floats of every exponent: each bf16, the tie above it, and a random value in between."""
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    low = random.integers(1 << 16, size=high.size, dtype=np.uint32)
    return np.concatenate([high, high | 0x8000, high | low]).view(np.float32)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def rms_norm(x, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


def layer_norm(x, epsilon):
    return rms_norm(x - x.mean(-1, keepdims=True), epsilon)


def divider(divisor):
    """The multiplier and shift with which both libraries divide by a constant."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << 32) // divisor + 1, shift
