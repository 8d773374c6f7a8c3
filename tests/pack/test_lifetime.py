"""Modules and contexts that come and go."""

import sys

import cc
import nvcc
import pytest
import shimmed
from client import script
from packing import BOTH, HOPPER, code, host, machine_code, pack
from places import BUILD, SOURCE

IDLE = BUILD / "tools" / "bench" / "packs"


@pytest.mark.parametrize("how", BOTH)
def test_unloading_a_module_unloads_all_that_stood_in_for_it(how, tmp_path):
    text = """
        code = Code(*args)
        for name in ("triple", "negate", "architecture") * 2:
            code.kernel(name)
        code.unload()
    """
    donor = {"match": "negate", "donor": code("plain", *nvcc.ptx_for(75))}
    variables = {**pack(tmp_path, host("triple", "triple"), donor), "CUDA_MODULE_LOADING": "EAGER"}
    script(text, how, machine_code("plain"), sim=f"{HOPPER} --log {tmp_path}/log", env=variables)
    calls = [line.split()[:2] for line in (tmp_path / "log").read_text().splitlines()]
    loads, unloads = (
        sum(word in n and s == "0" for n, s in calls) for word in ("LoadData", "Unload")
    )
    # The empty module, the donor's, the host fallback's and the refused kernel's.
    assert loads == unloads == 4


CYCLES = {
    "module": "code = Code('cuModuleLoadData', args[0]); use(code.kernel); code.unload()",
    "library": "code = Code('cuLibraryLoadData', args[0]); use(code.function); code.unload()",
    "context": """
            context = get("cuCtxCreate_v2", 0, 0)
            use(Code("cuModuleLoadData", args[0]).kernel), use(lasting.function)
            get("cuModuleGetFunction", get("cuLibraryGetModule", lasting.handle), b"negate")
            call("cuCtxDestroy_v2", context)""",
}


@pytest.mark.parametrize("cycle", CYCLES)
def test_loading_and_unloading_for_ever_takes_no_more_memory(cycle, tmp_path):
    text = f"""
        class Heap(c.Structure):
            _fields_ = [("before", c.c_int * 7), ("used", c.c_int), ("after", c.c_int * 2)]
        heap = c.CDLL(None).mallinfo
        heap.restype = Heap
        def use(find):
            find("triple"), find("negate")
        lasting, used = Code("cuLibraryLoadData", args[0]), [0] * 250
        for turn in range(len(used)):
            {CYCLES[cycle].strip()}
            used[turn] = heap().used
        print(used[-1] - used[49])
    """
    donor = {"match": "negate", "donor": code("plain", *nvcc.ptx_for(75))}
    variables = {**pack(tmp_path, host("triple", "triple"), donor), "GPUSHIM_TRACE": "off"}
    # Blocks in the thread's cache of freed memory would count as used.
    variables["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    grown = int(script(text, machine_code("plain"), sim=HOPPER, env=variables).out)
    # simgpu keeps a little for each library in each context, and three stand in for the one.
    healthy = code("plain", *nvcc.ptx_for(75))
    simgpus_own = int(script(text, healthy, sim=HOPPER, preload=None).out)
    assert grown - 3 * simgpus_own < 200 * 40


def test_a_handle_that_comes_up_again_after_its_context_is_not_the_old_kernel(tmp_path):
    # The idle driver's launches succeed, and its one context is 8. The second launch stands for that
    # of a kernel which the shim did not see looked up.
    text = """if True:
        import ctypes as c, sys
        cuda, P = c.CDLL("libcuda.so.1"), c.c_void_p
        library, module, function = P(), P(), P()
        cuda.cuLibraryLoadData(c.byref(library), open(sys.argv[1], "rb").read(), 0, 0, 0, 0, 0, 0)
        cuda.cuLibraryGetModule(c.byref(module), library)
        cuda.cuModuleGetFunction(c.byref(function), module, b"triple")
        for _ in range(2):
            print(cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, (P * 2)(), None))
            cuda.cuCtxDestroy_v2(P(8))
    """
    fallback = cc.library(
        tmp_path / "libseven.so",
        "#include <gpushim/host.h>\nGPUSHIM_HOST_FUNCTION(seven, 0) { return 7; }",
        f"-I{SOURCE}/include",
        "-std=c99",
    )
    variables = pack(tmp_path, {"match": "*", "host": fallback, "symbol": "seven"})
    variables["LD_LIBRARY_PATH"] = IDLE
    done = shimmed.run(sys.executable, "-c", text, machine_code("plain"), env=variables)
    assert done.out == "7\n0\n", done.err
