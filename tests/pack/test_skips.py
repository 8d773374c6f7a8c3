"""GPUSHIM_SKIP, for each method that repairs device code."""

import nvcc
import pytest
from client import script
from packing import HOPPER, PASCAL, code, machine_code, reasons
from places import SOURCE, fetched

TEXT = """
    code = Code(*args)
    print(*(status(lambda: launch(code.kernel(name))) for name in ("triple", "negate")))
"""


def situation(method):
    """The original, simgpu's options, other variables, and the driver's error."""
    if method == "pack":
        return (
            machine_code("plain"),
            HOPPER,
            {"GPUSHIM_DONORS": code("plain", *nvcc.ptx_for(75))},
            209,
        )
    if method == "lower-target":
        return code("plain", *nvcc.ptx_for(75)), PASCAL, {}, 209
    if method == "decompress":
        return code("plain", *nvcc.ptx_for(75), *nvcc.compressed("size")), "--driver 12.2", {}, 200
    return code("plain", *nvcc.ptx_for(75), *nvcc.compressed("none")), "--driver 12.0", {}, 222


@pytest.mark.parametrize(
    "method, how",
    [
        ("pack", "cuModuleLoad"),
        ("decompress", "cuModuleLoad"),
        ("lower-version", "cuLibraryLoadFromFile"),
        ("lower-version", "cuLinkAddFile"),
        ("lower-target", "cuModuleLoad"),
    ],
)
def test_a_repair_is_turned_off_by_kernel_by_library_and_by_method(method, how):
    original, sim, variables, status = situation(method)

    def run(skip):
        return script(TEXT, how, original, sim=sim, env={**variables, "GPUSHIM_SKIP": skip})

    assert run("kernel=other;library=other;method=other").out == "0 0\n"
    for skip in ("kernel=neg*", "library=plain.*", f"method={method}"):
        done = run(skip)
        whole = (f"failed {status}\n", f"{status} {status}\n")
        assert done.out in ((f"0 {status}\n",) if skip.startswith("kernel") else whole)
        assert f"GPUSHIM_SKIP has {skip}" in reasons(done)


def test_compile_is_turned_off_alone():
    fetched("ptxas-12.0")
    source = SOURCE / "tests/plan/methods/wide_atomic.cu"
    flags = *nvcc.ptx_for(80), *nvcc.compressed("none")
    arguments = "cuModuleLoad", nvcc.compile_to("fatbin", source, *flags)
    text = "print(status(Code(*args).kernel, 'wide_load'))"
    for skip, out in (("method=other", "0\n"), ("method=compile", "222\n")):
        variables = {"GPUSHIM_LIBRARIES": fetched("ptxas-12.9"), "GPUSHIM_SKIP": skip}
        assert script(text, *arguments, sim="--driver 12.0", env=variables).out == out
