"""Machine code with no PTX beside it, and a runtime from before CUDA 12."""

import tempfile
from functools import partial
from pathlib import Path

from checks_repairs import with_newer_ptx
from harness import HERE, Skipped, client, expect, run, values

BIAS = "print(launch(Code('cuModuleLoad', args[0]).kernel('twice_plus_bias'), 10))"
RIGHT = "status 0, value 42, PTX 75"


def kept_ptx():
    cubin = HERE / "kept-75.cubin"
    if client(BIAS, cubin, shim=False)[0] == "25":
        raise Skipped("this GPU runs that code")
    output, events = client(BIAS, cubin)
    expect((output, "recover-ptx" in values(events, "method")), ("25", True))


def sibling():
    """On an sm_89 this shows only that the driver takes the new label."""
    gpu = client("print(capability())", shim=False)[0]
    if gpu not in ("86", "89") or not (HERE / "nvdisasm").exists():
        raise Skipped("this needs an sm_86 or sm_89, and a suite with nvdisasm")
    settings = {"GPUSHIM_REPAIR": "all", "GPUSHIM_PRETEND": "sm_86", "GPUSHIM_LIBRARIES": str(HERE)}
    output, events = client(BIAS, HERE / "sibling-89.cubin", **settings)
    expect((output, values(events, "method")), ("25", {"sibling"}))
    return f"on sm_{gpu}"


def old_program():
    if not (HERE / "old-runtime").exists():
        raise Skipped("the suite was assembled without cuda-11.8 and nvcc-12.9")
    return HERE / "old-runtime"


def old_runtime_healthy():
    if run(old_program(), shim=False)[0] != RIGHT:
        raise Skipped("this program needs a repair here")
    expect(run(old_program()), (RIGHT, []))


def old_runtime_too_new(loading):
    with tempfile.TemporaryDirectory() as folder:
        newer = with_newer_ptx(old_program(), folder)
        alone = run(newer, shim=False, CUDA_MODULE_LOADING=loading)[0]
        assert alone != RIGHT, "it ran without the shim"
        output, events = run(newer, CUDA_MODULE_LOADING=loading)
    expect((output, values(events, "method")), (RIGHT, {"lower-version"}))


def old_runtime_lowered(loading, route):
    # Naming a folder of packs sends every module by way of an empty one.
    with tempfile.TemporaryDirectory() as pack:
        Path(pack, "pack.json").write_text('{"schema": 1, "kernels": []}')
        settings = {"GPUSHIM_PACKS": pack} if route == "at-first-use" else {}
        output, events = run(
            old_program(), GPUSHIM_PRETEND="sm_60", CUDA_MODULE_LOADING=loading, **settings
        )
    expect((output, values(events, "method")), (RIGHT, {"lower-target"}))


def checks():
    yield from map(partial, (kept_ptx, sibling, old_runtime_healthy))
    for loading in ("LAZY", "EAGER"):
        yield partial(old_runtime_too_new, loading)
        for route in ("in-place", "at-first-use"):
            yield partial(old_runtime_lowered, loading, route)
