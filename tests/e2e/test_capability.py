"""The capability rule: a program's host half and device half must agree about the GPU."""

import cc
import nvcc
import pytest
import shimmed
from client import PROGRAMS, kernels, script

PASCAL = "--gpu sm_61 --driver 12.9"
RIGHT = sum(range(1, 65))
# Eight blocks, as for sm_61, each with the 16 elements of sm_80.
SILENTLY_WRONG = sum(range(1, 129))
RUNTIMES = ["static", "shared"]
LATE = "print(capability()); sys.stdout.flush(); c.CDLL(args[0]).run_tiles()"


def tiles_library(runtime, *targets):
    flags = ["-DAS_LIBRARY", "-Xcompiler=-fPIC", *nvcc.ptx_for(*targets)]
    return nvcc.program(
        PROGRAMS / "tiles.cu", *flags, runtime=runtime, link=["-shared"], name="libtiles.so"
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_program_hears_the_lowest_target_of_its_ptx(runtime):
    program = nvcc.program(PROGRAMS / "tiles.cu", *nvcc.ptx_for(80, 90), runtime=runtime)
    done = shimmed.run(program, sim=PASCAL)
    assert done.out == f"told 80, sum {RIGHT}\n"
    assert "is sm_80" in done.of("repair")[0]["detail"]
    assert "GPUSHIM_REPAIR=off turns this off" in done.err


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_program_with_code_for_the_gpu_hears_the_truth(runtime):
    program = nvcc.program(PROGRAMS / "tiles.cu", *nvcc.ptx_for(75, 90), runtime=runtime)
    done = shimmed.run(program, sim="--gpu sm_75")
    assert (done.out, done.err, done.events) == (f"told 75, sum {RIGHT}\n", "", [])


def test_with_repairs_off_the_answer_is_never_altered():
    text = "c.CDLL(args[0]); print(capability())"
    library = tiles_library("static", 80)
    assert script(text, library, sim=PASCAL).out == "80\n"
    assert script(text, library, sim=PASCAL, env={"GPUSHIM_REPAIR": "off"}).out == "61\n"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_library_loaded_after_the_truth_was_told_fails_loudly(runtime):
    done = script(LATE, tiles_library(runtime, 80), sim=PASCAL)
    assert (done.out, done.methods) == ("61\nfailed 209\n", set())
    assert "GPUSHIM_REPAIR=all" in done.of("refusal")[0]["reason"]
    assert "GPUSHIM_REPAIR=all" in done.err


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_without_the_rule_the_same_program_is_silently_wrong(runtime):
    done = script(LATE, tiles_library(runtime, 80), sim=PASCAL, env={"GPUSHIM_REPAIR": "all"})
    assert done.out == f"61\ntold 61, sum {SILENTLY_WRONG}\n"


def test_lowering_before_any_query_fixes_the_answer():
    text = "Code('cuModuleLoadData', args[0]); print(capability())"
    assert script(text, kernels("fatbin", *nvcc.ptx_for(90)), sim=PASCAL).out == "90\n"


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddData"])
def test_once_told_each_module_runs_what_such_a_gpu_would_pick(how):
    text = """
        Code("cuModuleLoadData", args[1])
        print(capability(), launch(Code(args[0], args[2]).kernel("architecture")))
        print(status(lambda: Code(args[0], args[3]).kernel("architecture")))
    """
    flags = (nvcc.ptx_for(80), nvcc.ptx_for(75, 80, 90), nvcc.cubin_for(75))
    done = script(text, how, *(kernels("fatbin", *f) for f in flags), sim="--gpu sm_75")
    assert done.out == "80 80\n209\n"
    assert "capability-altered" in done.causes


def test_code_that_ran_before_the_answer_was_altered_stops_once_it_is_heard():
    text = """
        early = Code("cuModuleLoadData", args[0]).kernel("architecture")
        Code("cuModuleLoadData", args[1])
        print(launch(early), capability(), status(launch, early))
    """
    images = (kernels("fatbin", *nvcc.ptx_for(*targets)) for targets in ((75, 80, 90), (80,)))
    assert script(text, *images, sim="--gpu sm_75").out == "75 80 209\n"


def test_nvidias_libraries_hear_the_truth(tmp_path):
    source = "int ask(int (*query)(int*, int, int)) { int major = 0; query(&major, 75, 0); return major; }"
    cublas = cc.library(tmp_path / "libcublas.so.12", source)
    text = "c.CDLL(args[0]); print(capability(), c.CDLL(args[1]).ask(cuda.cuDeviceGetAttribute))"
    assert script(text, tiles_library("static", 80), cublas, sim=PASCAL).out == "80 6\n"


def test_code_linked_from_lowered_ptx_keeps_running_once_the_answer_is_heard():
    text = "kernel = Code(*args).kernel('architecture'); print(capability(), launch(kernel))"
    assert (
        script(text, "cuLinkAddData", kernels("fatbin", *nvcc.ptx_for(80)), sim=PASCAL).out
        == "80 80\n"
    )
