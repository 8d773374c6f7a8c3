"""Drives tests/e2e/programs/cuda_client.py."""

import sys
from textwrap import dedent

import nvcc
import shimmed
from places import SOURCE

PROGRAMS = SOURCE / "tests" / "e2e" / "programs"
LOADS = [
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
    "cuLinkAddData",
    "cuLinkAddFile",
]


def kernels(kind, *flags):
    return nvcc.compile_to(kind, PROGRAMS / "kernels.cu", *flags)


def script(text, *args, sim, **options):
    client = PROGRAMS / "cuda_client.py"
    done = shimmed.run(sys.executable, "-SB", client, dedent(text), *args, sim=sim, **options)
    assert done.status == 0, done.err
    return done
