"""Users' failures in miniature, and the examples. Each program has machine code only."""

import shutil

import nvcc
import pytest
import shimmed
from client import script
from packing import (
    BOTH,
    EXAMPLES,
    HOPPER,
    NVRTC,
    PASCAL,
    PROGRAMS,
    code,
    host,
    host_library,
    pack,
    supplied,
)
from places import CUDA_INCLUDE, GPUSHIM

# Paddle 3.0 on a P100, whose code is all newer; and a build whose code is all older than the GPU.
CASES = pytest.mark.parametrize("sim", [PASCAL, HOPPER])
ONE_TILE, MANY_TILES = 1000, 20000
EXAMPLE_OUTPUT = "99 * 0.5: 49.5, status 0\n99 + 7: 106, status 0\n"


def framework(count, sim, **options):
    program = nvcc.program(PROGRAMS / "framework.cu", *nvcc.cubin_for(75))
    return shimmed.run(program, count, sim=sim, **options)


def right(count):
    return f"sum {sum(range(7, count + 7))}, status 0\n"


def example(runtime="static"):
    return nvcc.program(EXAMPLES / "app.cu", *nvcc.cubin_for(75), runtime=runtime)


def example_donor(*flags):
    return nvcc.compile_to("fatbin", EXAMPLES / "app.cu", *flags)


@CASES
def test_with_no_pack_it_fails_as_without_the_shim_and_the_first_failure_is_named(sim):
    assert framework(ONE_TILE, sim, preload=None).out == "sum 0, status 209\n"
    done = framework(ONE_TILE, sim)
    first = done.of("failure")[0]
    assert (done.out, first["cause"]) == ("sum 0, status 209\n", "no-code-for-gpu")
    assert "EmptyKernel" in first["kernel"]["demangled"]
    assert "machine code for sm_75, and no PTX" in done.err


@CASES
def test_a_source_pack_gives_the_right_sum(sim, tmp_path):
    if not (CUDA_INCLUDE / "cccl").exists():
        pytest.skip("the source is written for the CUB of CUDA 13")
    variables = pack(
        tmp_path,
        {"match": "demo::*", "source": EXAMPLES / "elementwise.cuh"},
        {"match": "cub::*", "source": PROGRAMS / "reduce.cu", "options": ["-std=c++20"]},
    )
    done = framework(ONE_TILE, sim, env=variables)
    assert (done.out, len(supplied(done))) == (right(ONE_TILE), 3), done.err


@pytest.mark.parametrize("sim", [PASCAL, f"{HOPPER} --runtime 12"])
def test_a_donor_with_ptx_gives_the_right_sum(sim):
    done = framework(MANY_TILES, sim, env={"GPUSHIM_DONORS": code("framework", *nvcc.ptx_for(75))})
    assert done.out == right(MANY_TILES), done.err
    lowered = ["lower-target" in detail for detail in supplied(done).values()]
    assert lowered == [sim == PASCAL] * 4


@CASES
def test_host_fallbacks_give_the_right_sum(sim, tmp_path):
    shift = {"host": host_library(EXAMPLES / "host" / "fallback.cpp"), "symbol": "shift_integers"}
    entries = host("*EmptyKernel*", "nothing"), host("cub::*", "sum"), {"match": "*", **shift}
    done = framework(MANY_TILES, sim, env=pack(tmp_path, *entries))
    assert done.out == right(MANY_TILES), done.err


@pytest.mark.parametrize("kind", ["source", "donor", "host"])
@pytest.mark.parametrize("runtime, loading", [("static", "LAZY"), ("shared", "EAGER")])
def test_each_example_pack_makes_the_example_run(kind, runtime, loading, tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "with a space")
    shutil.copy(example_donor(*nvcc.ptx_for(86)), copy / "donor")
    shutil.copy(host_library(EXAMPLES / "host" / "fallback.cpp"), copy / "host")
    command = GPUSHIM, "run", "--pack", copy / kind, "--", example(runtime)
    variables = {**NVRTC, "CUDA_MODULE_LOADING": loading}
    done = shimmed.run(*command, sim="--gpu sm_86", preload=None, env=variables)
    assert done.out == EXAMPLE_OUTPUT, done.err


def test_pytorch_167244_another_builds_machine_code_runs_on_an_rtx_5090():
    ptx = nvcc.compile_to("ptx", EXAMPLES / "app.cu", *nvcc.ptx_for(120))
    sim = f"--gpu sm_120 --driver 13.0 --cubin-ptx {ptx}"
    alone = shimmed.run(example(), sim=sim)
    assert alone.causes == {"no-code-for-gpu"} and "CUDA 12.8" in alone.err
    other_build = nvcc.program(EXAMPLES / "app.cu", *nvcc.cubin_for(75, 120))
    command = GPUSHIM, "run", "--donor", other_build, "--", example()
    done = shimmed.run(*command, sim=sim, preload=None)
    assert done.out == EXAMPLE_OUTPUT, done.err


@pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
@pytest.mark.parametrize("runtime", [12, 13])
def test_paddlex_3909_an_unchecked_launch_with_no_replacement_is_named(loading, runtime, tmp_path):
    variables = pack(tmp_path, {"match": "*Shift<*", "donor": example_donor(*nvcc.ptx_for(86))})
    sim = f"{HOPPER} --runtime {runtime}"
    done = shimmed.run(example(), sim=sim, env={**variables, "CUDA_MODULE_LOADING": loading})
    assert done.out == "99 * 0.5: 99, status 209\n99 + 7: 106, status 0\n"
    assert done.messages[0].startswith("gpushim: cannot run void demo::funcs::Elementwise<float")
    assert "machine code for sm_75, and no PTX" in done.err
    (refusal,) = done.of("refusal")
    assert (refusal["method"], refusal["cause"]) == ("pack", "no-code-for-gpu")


@pytest.mark.parametrize("how", BOTH)
def test_candle_2041_a_pack_supplies_a_kernel_that_was_compiled_out(how, tmp_path):
    text = """
        code = Code(*args)
        print(launch(code.kernel("triple"), 2), status(code.kernel, "absent"))
        print(*(launch(code.kernel("cast_f32_bf16"), value) for value in (259, 515)))
    """
    source = """#include <cuda_bf16.h>
        extern "C" __global__ void cast_f32_bf16(int* out, int value) {
          *out = __bfloat162float(__float2bfloat16(value));
        }"""
    arguments = text, how, code("plain", *nvcc.ptx_for(75), kind="ptx")
    assert script(*arguments, sim="--gpu sm_75").out == "6 500\nfailed 500\n"
    variables = pack(tmp_path, {"match": "cast_*", "source": "cast.cu"}, cast=source)
    done = script(*arguments, sim="--gpu sm_75", env=variables)
    assert done.out == "6 500\n260 516\n", done.err
    (repair,) = done.of("repair")
    assert (repair["method"], repair["cause"]) == ("pack", "kernel-not-in-module")
