"""The `library` repair, with whichever cuBLAS the loader and GPUSHIM_LIBRARIES lead to."""

import sys
from functools import partial

from harness import HERE, Skipped, expect, run, values

RIGHT = "23,34,31,46"


def products(major, **options):
    """The results of cublasSgemm and cublasLtMatmul, the files that served them, and the events."""
    steps = (f"libcublas.so.{major}", f"libcublasLt.so.{major}", "sgemm", "matmul")
    out, events = run(sys.executable, "-B", HERE / "product.py", *steps, **options)
    return out.split()[::2], out.split()[1::2], events


def needs(major):
    if products(major, shim=False)[0] != [RIGHT, RIGHT]:
        raise Skipped(f"no cuBLAS {major} that runs on this GPU is in the loader's path")


def healthy(major):
    needs(major)
    expect(products(major), products(major, shim=False))


def twelve_in_place_of_thirteen():
    needs(13)
    results, served, events = products(13, GPUSHIM_PRETEND="sm_60")
    if not events:
        raise Skipped("no cuBLAS 12 was found: name its folder in GPUSHIM_LIBRARIES")
    expect((results, values(events, "method")), ([RIGHT, RIGHT], {"library"}))
    expect([".so.12" in name for name in served], [True, True])


def checks():
    yield from (partial(healthy, major) for major in (12, 13))
    yield partial(twelve_in_place_of_thirteen)
