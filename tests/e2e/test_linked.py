"""A cubin that the driver links from repaired code, wherever the program takes it."""

import subprocess

import cc
import mocked
import nvcc
import pytest
from client import kernels, script
from places import SOURCE, fetched

PASCAL = "--gpu sm_61 --driver 12.9"
SAVE = "Path(args[1]).write_bytes(linked('cuLinkAddFile_v2', 2, args[0].encode()))"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """As a program's own cache of kernels keeps it for the next run."""
    path = tmp_path_factory.mktemp("linked") / "saved.cubin"
    script(SAVE, kernels("fatbin", *nvcc.ptx_for(90)), path, sim=PASCAL)
    return path


@pytest.mark.parametrize("how", ["cuModuleLoad", "cuModuleLoadData", "cuLibraryLoadData"])
def test_in_another_process_it_keeps_its_refusals_and_its_capability(how, saved):
    text = """
        code = Code(*args)
        works = code.function("architecture")
        print(capability(), launch(works), get("cuFuncGetAttribute", PTX_VERSION, works, kind=c.c_int))
        print(status(launch, code.kernel("stub_from_sm_90")), status(code.kernel, "needs_clusters"))
    """
    done = script(text, how, saved, sim=PASCAL)
    assert done.out == "90 90 90\n209 209\n"
    assert {(e["cause"], e["method"]) for e in done.of("refusal")} == {
        ("ptx-target-too-high", "lower-target")
    }


def test_a_process_that_has_heard_the_truth_refuses_it_unless_under_all(saved):
    text = "print(capability(), status(Code, 'cuModuleLoadData', args[0]))"
    done = script(text, saved, sim=PASCAL)
    assert (done.out, done.causes) == ("61 209\n", {"capability-altered"})
    assert "sm_90" in done.of("refusal")[0]["reason"]
    assert script(text, saved, sim=PASCAL, env={"GPUSHIM_REPAIR": "all"}).out == "61 0\n"


def test_it_keeps_its_record_inside_a_fat_binary(saved, tmp_path):
    packer, wrapped = fetched("nvcc-12.9") / "bin/fatbinary", tmp_path / "wrapped.fatbin"
    entry = f"--image3=kind=elf,sm=61,file={saved}"
    subprocess.run([packer, "-64", f"--create={wrapped}", entry], check=True)
    text = "print(capability(), status(Code, 'cuModuleLoadData', args[0]))"
    assert script(text, wrapped, sim=PASCAL).out == "61 209\n"


def test_without_repairs_it_is_an_ordinary_cubin(saved):
    text = "print(launch(Code('cuModuleLoadData', args[0]).kernel('architecture')), capability())"
    for how in ({"preload": None}, {"env": {"GPUSHIM_REPAIR": "off"}}):
        assert script(text, saved, sim=PASCAL, **how).out == "90 61\n"


@pytest.mark.parametrize("damage", [lambda b: b[:-40], lambda b: b[:-40] + bytes(40)])
def test_a_copy_that_has_lost_its_record_is_refused(damage, saved, tmp_path):
    (tmp_path / "cut").write_bytes(damage(saved.read_bytes()))
    text = "print(status(get, 'cuModuleLoadData', at_end_of_memory(Path(args[0]).read_bytes())))"
    done = script(text, tmp_path / "cut", sim=PASCAL)
    assert (done.out, done.causes) == ("200\n", {"damaged-image"})


def test_a_link_that_needs_no_repair_gives_the_drivers_own_bytes(tmp_path):
    image = kernels("fatbin", *nvcc.ptx_for(90))
    script(SAVE, image, tmp_path / "with", sim="--gpu sm_90")
    script(SAVE, image, tmp_path / "without", sim="--gpu sm_90", preload=None)
    assert (tmp_path / "with").read_bytes() == (tmp_path / "without").read_bytes()


# Its linker gives the cubin that the test has put in `output`.
LINKER = """
#include <string.h>
char* output; size_t output_size;
int cuLinkCreate_v2(int count, void* names, void* values, char** state) { *state = output; return 0; }
int cuLinkAddData_v2(void* state, int kind, char* text) { return strstr(text, "sm_80") ? 218 : 0; }
int cuLinkComplete(void* state, char** cubin, size_t* size) { *cubin = output, *size = output_size; return 0; }
int cuLinkDestroy() { return 0; }
"""
LINK = """
output = c.create_string_buffer(open(args[0], "rb").read())
P.in_dll(cuda, "output").value, P.in_dll(cuda, "output_size").value = c.addressof(output), len(output) - 1
ptx = b".version 7.0\\n.target sm_80\\n.address_size 64\\n.visible .entry k() { ret; }\\n"
def link():
    state, cubin, size = P(), P(), c.c_size_t()
    assert not cuda.cuLinkCreate_v2(0, None, None, c.byref(state))
    assert not cuda.cuLinkAddData_v2(state, 1, ptx, c.c_size_t(len(ptx) + 1), b"in", 0, None, None)
    assert not cuda.cuLinkComplete(state, c.byref(cubin), c.byref(size))
    copy = c.string_at(cubin, size.value)
    assert not cuda.cuLinkDestroy(state)
    return copy
"""


@pytest.fixture(scope="module")
def link_on_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mock")
    cc.library(folder / "libcuda.so.1", LINKER, SOURCE / "tools" / "soak" / "driver.cpp")
    env = {"LD_LIBRARY_PATH": folder, "GPUSHIM_TRACE": "off"}
    return lambda text, *args: mocked.script(LINK + text, *args, env=env)


def test_linking_ever_new_cubins_keeps_no_memory(link_on_mock):
    text = """
mallinfo = c.CDLL(None).mallinfo
mallinfo.restype = type("Counts", (c.Structure,), {"_fields_": [("all", c.c_int * 10)]})
def in_use_after(numbers):
    for number in numbers:
        output[1000:1004] = number.to_bytes(4, "little")
        link()
    return mallinfo().all[7]
print(-in_use_after(range(100)) + in_use_after(range(100, 600)))
"""
    assert int(link_on_mock(text, kernels("cubin", "-arch=sm_80")).out) < 500 * 16


def test_nvidias_tools_read_the_same_code_from_it(link_on_mock, tmp_path):
    original, marked = kernels("cubin", "-arch=sm_80"), tmp_path / "marked.cubin"
    link_on_mock("open(args[1], 'wb').write(link())", original, marked)
    assert marked.stat().st_size > original.stat().st_size
    for tool in (["nvdisasm"], ["cuobjdump", "--dump-elf"]):
        command = [fetched("binutils") / "bin" / tool[0], *tool[1:]]
        before, after = (subprocess.check_output([*command, path]) for path in (original, marked))
        assert b"twice_plus_bias" in before and after == before


def test_a_link_for_another_machines_gpu_gets_no_record_of_this_ones(tmp_path):
    text = """
        Code("cuModuleLoadData", args[0])
        state, cubin, size = P(), P(), c.c_size_t()
        call("cuLinkCreate_v2", 1, c.byref(c.c_int(9)), c.byref(P(90)), c.byref(state))
        call("cuLinkAddFile_v2", state, 2, args[0].encode(), 0, None, None)
        call("cuLinkComplete", state, c.byref(cubin), c.byref(size))
        Path(args[1]).write_bytes(c.string_at(cubin, size.value))
    """
    saved, image = tmp_path / "a.cubin", kernels("fatbin", *nvcc.ptx_for(80))
    assert script(text, image, saved, sim="--gpu sm_75 --driver 13.4").methods == {"lower-target"}
    text = "print(capability(), launch(Code('cuModuleLoadData', args[0]).kernel('architecture')))"
    assert script(text, saved, sim="--gpu sm_90 --driver 13.4").out == "90 80\n"
