"""Each number format in NumPy, from its definition. Values are float64, which holds them all."""

import numpy as np

# Bits of precision, the least normal exponent, and the value at which the format saturates.
FLOATS = {
    "f64": (53, -1022, np.inf),
    "f32": (24, -126, np.inf),
    "f16": (11, -14, np.inf),
    "bf16": (8, -126, np.inf),
    "e4m3": (4, -6, 448),
    "e5m2": (3, -14, 57344),
}
NATIVE = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "i8": np.int8, "i32": np.int32}


def _byte_values(fraction_bits, least_exponent, largest):
    codes = np.arange(256)
    exponent, fraction = (codes & 127) >> fraction_bits, codes % (1 << fraction_bits)
    magnitude = np.ldexp(
        (exponent > 0) + fraction / (1 << fraction_bits),
        np.maximum(exponent, 1) - 1 + least_exponent,
    )
    return np.where(magnitude > largest, np.nan, np.where(codes < 128, magnitude, -magnitude))


BYTES = {name: _byte_values(FLOATS[name][0] - 1, *FLOATS[name][1:]) for name in ("e4m3", "e5m2")}
BYTES["e5m2"][[0x7C, 0xFC]] = np.inf, -np.inf


def unit_roundoff(name):
    return 2.0 ** -FLOATS[name][0]


def rounded(values, name):
    """To nearest, ties to even. int32 wraps, and the 8-bit types saturate."""
    values = np.asarray(values, np.float64)
    if name == "i32":
        return values.astype(np.int64).astype(np.int32).astype(np.float64)
    if name == "i8":
        return np.clip(np.rint(values), -128, 127)
    precision, least_exponent, largest = FLOATS[name]
    step = np.maximum(np.frexp(values)[1] - 1, least_exponent) - (precision - 1)
    nearest = np.clip(np.ldexp(np.rint(np.ldexp(values, -step)), step), -largest, largest)
    with np.errstate(over="ignore"):
        return nearest.astype(NATIVE.get(name, np.float32)).astype(np.float64)


def encode(values, name):
    """The bytes of values that the format holds, with one more axis."""
    flat = np.asarray(values, np.float64).ravel()
    if name in BYTES:
        codes = (np.abs(flat)[:, None] == BYTES[name][:128]).argmax(axis=1)
        words = np.where(np.isnan(flat), 127, codes + 128 * np.signbit(flat)).astype(np.uint8)
    elif name == "bf16":
        words = (flat.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        words = flat.astype(NATIVE[name])
    return words.view(np.uint8).reshape(*np.shape(values), words.itemsize)


def decode(data, name):
    """The inverse of encode()."""
    data = np.ascontiguousarray(data)
    if name in BYTES:
        return BYTES[name][data[..., 0]]
    if name == "bf16":
        data, name = data.view(np.uint16).astype(np.uint32) << 16, "f32"
    with np.errstate(invalid="ignore"):
        return data.view(NATIVE[name])[..., 0].astype(np.float64)
