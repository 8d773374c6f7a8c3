"""Builds libraries in the shapes of real frameworks, from tests/e2e/programs/group_member.cu."""

import nvcc
from client import PROGRAMS

RIGHT_SUM = sum(range(1, 65))


def member(name, *flags, asks_through=None, kernel=True, needs=(), runtime="shared"):
    """libNAME.so, with sum_NAME if it has a kernel, and ask_NAME unless it asks through another."""
    flags = [*flags, "-Xcompiler=-fPIC", "--no-compress", f"-DASKER={asks_through or name}"]
    flags += ["-DASKS"] * (asks_through is None) + [f"-DKERNEL={name}"] * kernel
    link = ["-shared", "-Xlinker=--no-as-needed", *(f"-Xlinker={path}" for path in needs)]
    source = PROGRAMS / "group_member.cu"
    return nvcc.program(source, *flags, runtime=runtime, link=link, name=f"lib{name}.so")


def framework(*targets, runtime="shared"):
    """libmain.so, a large library with PTX alone."""
    return member("main", "-DBULKY", *nvcc.ptx_for(*targets), runtime=runtime)
