"""Seeded valid calls, over all that the manual's tables allow."""

import itertools
import random

from case import BIAS, GELU, LT, OUTER_VECTOR, RELU, Case

SINGLE = [
    "f32 f32 f32",
    "f16 f16 f32",
    "f16 f16 f16",
    "bf16 bf16 f32",
    "bf16 bf16 bf16",
    "i8 i8 f32",
]
REGULAR = [
    *((types, "32F") for types in SINGLE),
    ("f16 f16 f16", "16F"),
    ("f64 f64 f64", "64F"),
    ("i8 i8 i32", "32I"),
]
FAST = [
    ("f32 f32 f32", f"32F_{kind}")
    for kind in ("FAST_16F", "FAST_16BF", "FAST_TF32", "EMULATED_16BFX9")
]
FP8 = [
    (f"{a} {b} {c} {d}", "32F")
    for a, b in (("e4m3", "e4m3"), ("e4m3", "e5m2"), ("e5m2", "e4m3"))
    for c in ("f32", "f16", "bf16")
    for d in (c, "e4m3", "e5m2")
    if d == c or (c != "f32" and (d == "e4m3" or a != b))
]
TYPED = {"S": ("f32 f32 f32", "32F"), "D": ("f64 f64 f64", "64F"), "H": ("f16 f16 f16", "16F")}
SIZES = (1, 2, 3, 5, 8, 13, 16, 17, 31, 33)


def _signatures():
    for letter, row in TYPED.items():
        for form in ("" if letter == "H" else "_v2", "Batched", "StridedBatched"):
            yield f"cublas{letter}gemm{form}", *row
    for types in SINGLE:
        yield "cublasSgemmEx", types, "32F"
    for form, row in itertools.product(("", "Batched", "StridedBatched"), REGULAR):
        yield f"cublasGemm{form}Ex", *row
    for row in FAST:
        yield "cublasGemmEx", *row


def _common(draw, compute, batched, tidy):
    """With `tidy`, everything is a multiple of 16, so that no cuBLAS objects to its alignment."""
    unit = 16 if tidy else 1

    def room():
        return [unit * draw.choice((0, 0, 1, 3)) for _ in range(4)]

    m, n, k = (draw.choice((16, 32) if tidy else SIZES) for _ in range(3))
    gaps = room()
    if draw.random() < 0.2:
        gaps[draw.randrange(2)] = None
    factors = (1, -1, 2, 3) if compute.startswith("32I") else (1, -1, 0.3, 1.7)
    return {
        "compute": compute,
        "m": m,
        "n": n,
        "k": k,
        "transa": draw.choice((0, 0, 1, 1, 2)),
        "transb": draw.choice((0, 0, 1, 1, 2)),
        "batches": draw.randint(1, 3) if batched else 1,
        "alpha": draw.choice(factors),
        "beta": draw.choice((0, 0, *factors)),
        "pointer_mode": draw.randrange(2),
        "stream": draw.choice(("legacy", "own", "per-thread", "graph")),
        "seed": draw.getrandbits(32),
        "pads": room(),
        "offsets": room(),
        "gaps": gaps,
    }


def gemms(seed, tidy=False):
    """Each function with each of its types, in its 32-bit and its 64-bit form."""
    draw = random.Random(seed)
    for (entry, types, compute), suffix in itertools.product(_signatures(), ("", "_64")):
        if entry.startswith("cublasGemm") and len(compute) == 3 and draw.random() < 0.25:
            compute += "_PEDANTIC"
        yield Case(entry + suffix, types, **_common(draw, compute, "Batched" in entry, tidy))


def _matmul(draw, types, compute, tidy):
    case = Case(LT, types, **_common(draw, compute, draw.random() < 0.4, tidy))
    a, _, c, d = case.matrix_types
    case.orders = [int(draw.random() < 0.25) for _ in range(3)]
    if tidy and a in ("i8", "e4m3", "e5m2"):
        case.transa, case.transb, case.orders = 1, 0, (0, 0, 0)
    case.c_is = draw.choice(["separate", "broadcast" if case.beta else "null", *["d"] * (c == d)])
    if d == "i8":
        case.alpha /= 300
    if a != "i8" and not case.orders[2]:
        case.epilogue = draw.choice((0, BIAS, RELU, GELU, RELU | BIAS, GELU | BIAS))
    if a in ("e4m3", "e5m2"):
        case.scales = "".join(one for one in ("abc" if c == d else "abcd") if draw.random() < 0.7)
        if c == d and draw.random() < 0.4:
            case.scales, case.scale_mode, case.batches = "ab", OUTER_VECTOR, 1
    if a != "i8" and draw.random() < 0.3:
        case.pointer_mode = draw.randint(2, 4)
    elif not case.epilogue and not case.scale_mode and draw.random() < 0.4:
        case.pointer_array = True
    if case.c_is == "null" and case.pointer_mode in (1, 2):
        case.c_is = "separate"
    return case


def matmuls(seed, tidy=False):
    """cublasLtMatmul with each row of its tables, and more often with the regular ones."""
    draw = random.Random(seed)
    rows = [*REGULAR, ("i8 i8 i8", "32I")] * 3 + FAST + FP8
    return (_matmul(draw, *row, tidy) for row in rows)
