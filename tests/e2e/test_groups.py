"""Who hears an altered compute capability: a group of files, and nobody else in the process."""

import sys

import cc
import nvcc
import pytest
import shimmed
from client import kernels, script
from frameworks import RIGHT_SUM, framework, member
from places import SHIM

TURING = "--gpu sm_75 --driver 13.0"
RUNTIMES = ["static", "shared"]
LOAD = "libraries = [c.CDLL(path) for path in args if path.endswith('.so')]\n"
LOAD += "main, last = libraries[0], libraries[-1]\n"


def show(expressions, *libraries, **options):
    return script(f"{LOAD}print({expressions})", *libraries, sim=TURING, **options)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("script_first", [True, False])
def test_a_library_hears_its_own_target_and_the_script_hears_the_truth(runtime, script_first):
    first = "capability()" if script_first else "75"
    text = f"{first}, main.ask_main(), main.sum_main(), capability()"
    assert show(text, framework(90, runtime=runtime)).out == f"75 90 {RIGHT_SUM} 75\n"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_library_that_is_loaded_late_and_asks_for_itself_is_repaired(runtime):
    text = "print(capability(), c.CDLL(args[0]).sum_main())"
    assert script(text, framework(90, runtime=runtime), sim=TURING).out == f"75 {RIGHT_SUM}\n"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_unused_library_for_another_gpu_changes_nothing(runtime):
    healthy = member("other", *nvcc.ptx_for(75, 90), runtime=runtime)
    done = show("last.ask_other(), last.sum_other()", framework(90, runtime=runtime), healthy)
    assert (done.out, done.err, done.events) == (f"75 {RIGHT_SUM}\n", "", [])


def test_unrelated_libraries_each_hear_what_their_code_is_for():
    others = member("other", *nvcc.ptx_for(75)), member("third", *nvcc.ptx_for(80))
    text = "main.ask_main(), libraries[1].ask_other(), last.ask_third(), "
    text += "{main.sum_main(), libraries[1].sum_other(), last.sum_third()}"
    assert show(text, framework(90), *others).out == f"90 75 80 {{{RIGHT_SUM}}}\n"


def test_a_library_of_the_system_joins_nobody(tmp_path):
    common = cc.library(tmp_path / "libgomp.so.1", "int shared_by_all;")
    large = member("main", "-DBULKY", *nvcc.ptx_for(90), needs=[common])
    healthy = member("other", *nvcc.ptx_for(75), needs=[common])
    assert (
        show(
            "main.ask_main(), last.ask_other()", large, healthy, env={"LD_LIBRARY_PATH": tmp_path}
        ).out
        == "90 75\n"
    )


def test_a_stray_library_in_the_group_does_not_decide():
    stray = member("stray", *nvcc.ptx_for(120), asks_through="main")
    large = member("main", "-DBULKY", *nvcc.cubin_for(90), needs=[stray])
    done = show("main.ask_main()", large)
    assert (done.out, done.err) == ("75\n", "")


@pytest.mark.parametrize("asks_through", ["main", None])
@pytest.mark.parametrize(
    ("code", "result"), [(nvcc.ptx_for(75, 90), RIGHT_SUM), (nvcc.cubin_for(75), -209)]
)
def test_an_extension_runs_what_the_frameworks_gpu_would_or_is_refused(code, result, asks_through):
    main = framework(90)
    extension = member("extension", *code, asks_through=asks_through, needs=[main])
    text = "main = c.CDLL(args[0]); print(main.sum_main(), c.CDLL(args[1]).sum_extension())"
    assert script(text, main, extension, sim=TURING).out == f"{RIGHT_SUM} {result}\n"


def test_a_plug_in_that_binds_to_the_global_scope_joins_the_group():
    plug_in = member("plugin", *nvcc.ptx_for(75, 90), asks_through="main")
    text = "c.CDLL(args[0], c.RTLD_GLOBAL).ask_main(); print(c.CDLL(args[1]).sum_plugin())"
    assert script(text, framework(90), plug_in, sim=TURING).out == f"{RIGHT_SUM}\n"


def query_and_kernels():
    """As in Paddle: each has a static runtime, and the one that asks has no kernel."""
    query = member("query", kernel=False, runtime="static")
    flags = nvcc.ptx_for(90)
    return query, member("phi", *flags, asks_through="query", needs=[query], runtime="static")


def test_a_library_that_only_asks_hears_the_target_of_those_that_need_it():
    assert show("main.ask_query(), last.sum_phi()", *query_and_kernels()).out == f"90 {RIGHT_SUM}\n"


@pytest.mark.parametrize(("mode", "result"), [("safe", -209), ("all", sum(range(1, 129)))])
def test_a_group_that_has_heard_the_truth_is_refused_or_else_wrong(mode, result):
    text = "print(c.CDLL(args[0]).ask_query(), c.CDLL(args[1]).sum_phi())"
    done = script(text, *query_and_kernels(), sim=TURING, env={"GPUSHIM_REPAIR": mode})
    assert done.out == f"75 {result}\n"
    assert ("GPUSHIM_REPAIR=all" in done.err) == (mode == "safe")


def test_a_file_that_joins_two_groups_with_different_answers_is_refused():
    main, query = framework(90), member("query", kernel=False)
    bridge = member("bridge", *nvcc.ptx_for(75, 90), asks_through="query", needs=[main, query])
    text = "main = c.CDLL(args[0]); main.ask_main(); c.CDLL(args[1]).ask_query()\n"
    text += "print(c.CDLL(args[2]).sum_bridge(), main.sum_main())"
    assert script(text, main, query, bridge, sim=TURING).out == f"-209 {RIGHT_SUM}\n"


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_code_that_is_compiled_for_the_frameworks_answer_runs_beside_code_for_the_truth(
    kind, tmp_path
):
    # As Triton's binding does, this one loads code and never asks.
    loader = "int load(void** module, char* path) { return cuModuleLoad(module, path); }"
    binding = cc.library(tmp_path / "libbinding.so", loader, "-fno-optimize-sibling-calls")
    text = """
        main, module = c.CDLL(args[0]), P()
        print(main.ask_main(), capability(), launch(Code("cuModuleLoad", args[3]).kernel("architecture")))
        c.CDLL("libcuda.so.1", c.RTLD_GLOBAL)
        print(c.CDLL(args[1]).load(c.byref(module), args[2].encode()))
        print(launch(get("cuModuleGetFunction", module, b"architecture")))
    """
    for_answer = kernels(kind, "-arch=sm_90", "-lineinfo")
    done = script(
        text, framework(90), binding, for_answer, kernels("ptx", "-arch=sm_75"), sim=TURING
    )
    assert done.out == "90 75 75\n0\n90\n"


CANDLE = r"""
#include <cuda.h>
#include <stdio.h>
#include <string.h>
const char* kernels = ".version 7.8\n.target sm_90\n.address_size 64\n.entry k()\n{\nret;\n}\n";
int main(void) {
  CUcontext context;
  CUmodule module;
  int major;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  printf("%d %d\n", major, cuModuleLoadData(&module, strdup(kernels)));
}
"""


def test_ptx_strings_in_a_program_are_its_device_code(tmp_path):
    program = cc.program(tmp_path / "candle", CANDLE, SHIM.parent / "sim" / "libcuda.so.1")
    assert shimmed.run(program, sim=TURING).out == "9 0\n"


ASKS_NVML = """
int ask_nvml(void) {
  void* gpu;
  int major, minor, generation;
  nvmlInit_v2(), nvmlDeviceGetHandleByIndex_v2(0, &gpu);
  nvmlDeviceGetCudaComputeCapability(gpu, &major, &minor);
  nvmlDeviceGetArchitecture(gpu, &generation);
  return generation * 1000 + major * 10 + minor;
}
"""


def test_nvml_gives_the_groups_answer_before_the_driver_has_started(tmp_path):
    nvml, main = SHIM.parent / "sim" / "libnvidia-ml.so.1", framework(90)
    inside = cc.library(tmp_path / "libinside.so", ASKS_NVML, nvml, main)
    outside = cc.library(tmp_path / "liboutside.so", ASKS_NVML, nvml)
    text = "import ctypes as c, sys; a, b, main = map(c.CDLL, sys.argv[1:])\n"
    text += "print(a.ask_nvml(), b.ask_nvml(), main.sum_main())"
    done = shimmed.run(sys.executable, "-c", text, inside, outside, main, sim=TURING)
    # In NVML's numbers, Hopper is 9 and Turing 6.
    assert done.out == f"9090 6075 {RIGHT_SUM}\n"


def test_nvidias_libraries_hear_the_truth(tmp_path):
    source = (
        "int ask(int (*query)(int*, int, int)) { int major; query(&major, 75, 0); return major; }"
    )
    main = framework(90)
    askers = (cc.library(tmp_path / name, source, main) for name in ("libcublas.so", "libown.so"))
    text = "*(one.ask(cuda.cuDeviceGetAttribute) for one in libraries)"
    assert show(text, *askers).out == "7 9\n"


@pytest.mark.parametrize("variable", ["GPUSHIM_REPAIR=off", "GPUSHIM_SKIP=method=lower-target"])
def test_with_the_repair_turned_off_the_answer_is_the_truth(variable):
    done = show(
        "main.ask_main(), main.sum_main()", framework(90), env=dict([variable.split("=", 1)])
    )
    assert done.out == "75 -209\n"


@pytest.mark.parametrize("binding", ["RTLD_NOW", "RTLD_LAZY"])
def test_a_file_under_RTLD_DEEPBIND_is_not_repaired(binding):
    text = f"""
        import os
        c.CDLL(args[0])
        c.CDLL(None).dlopen(args[1].encode(), os.RTLD_DEEPBIND | os.{binding})
        print(c.CDLL(args[1], os.RTLD_NOLOAD).sum_main())
    """
    done = script(text, nvcc.RUNTIME / "libcudart.so", framework(90), sim=TURING)
    assert done.out == "-209\n" and "RTLD_DEEPBIND" in done.err


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_a_shim_that_is_not_preloaded_alters_nothing(scope):
    text = f"c.CDLL(args[0], c.{scope}); main = c.CDLL(args[1]); print(main.ask_main(), main.sum_main())"
    assert script(text, SHIM, framework(90), sim=TURING, preload=None).out == "75 -209\n"
