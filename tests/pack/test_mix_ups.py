"""Names that are alike, and must not get each other's code or data."""

import shutil

import cc
import nvcc
import pytest
from client import script
from packing import HOPPER, PASCAL, PROGRAMS, code, machine_code, pack, reasons

RUN = "code = Code('cuModuleLoadData', args[0]); print(*(launch(code.kernel(n), 10) for n in args[1:]))"


def module(path, target, variables=(), **kernels):
    """PTX whose kernels store a number, or a variable's value."""
    text = f".version 8.0\n.target sm_{target}\n.address_size 64\n"
    text += "".join(f".global .u32 {name};\n" for name in variables)
    for name, value in kernels.items():
        get = f"ld.global.u32 %r, [{value}]" if value in variables else f"mov.u32 %r, {value}"
        text += f""".entry {name}(.param .u64 out, .param .u32 value) {{
            .reg .b32 %r; .reg .b64 %d; ld.param.u64 %d, [out]; {get}; st.u32 [%d], %r; }}\n"""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def unrunnable(folder, text, *names, env, **contents):
    original = module(folder / "original.ptx", 100, **contents)
    env = {**env, "GPUSHIM_SKIP": "method=lower-target"}
    return script(text, original, *names, sim=HOPPER, env=env)


# nvcc gives a static kernel the same name in every file.
@pytest.mark.parametrize(
    "first, second, out",
    [
        ({"k": 1, "other": 0}, {"k": 2}, "2"),
        ({"k": 2}, {"k": 2}, "2"),
        ({"k": 1}, {"k": 2}, "failed 218"),
    ],
    ids=["one has the original's kernels", "alike", "unlike"],
)
def test_of_two_static_kernels_a_donor_gives_the_right_one_or_none(first, second, out, tmp_path):
    module(tmp_path / "donor" / "a.ptx", 75, **first)
    module(tmp_path / "donor" / "b.ptx", 75, **second)
    done = unrunnable(tmp_path, RUN, "k", env={"GPUSHIM_DONORS": tmp_path / "donor"}, k=2)
    assert done.out == f"{out}\n"
    assert ("different kernels of this name" in reasons(done)) == (out != "2")


@pytest.mark.parametrize("second, status", [(1, 0), (2, 218)])
def test_static_kernels_in_machine_code_are_compared_too(second, status, tmp_path):
    (tmp_path / "donor").mkdir()
    for name, value in ("a", 1), ("b", second):
        ptx = module(tmp_path / f"{name}.ptx", 75, k=value)
        shutil.copy(nvcc.compile_to("cubin", ptx, "-arch=sm_90"), tmp_path / "donor")
    text = "print(status(Code('cuModuleLoadData', args[0]).kernel, 'k'))"
    done = unrunnable(tmp_path, text, env={"GPUSHIM_DONORS": tmp_path / "donor"}, k=1)
    assert done.out == f"{status}\n"


def test_of_two_static_kernels_the_one_in_the_originals_namesake_is_taken(tmp_path):
    module(tmp_path / "donor" / "a.ptx", 75, k=1)
    module(tmp_path / "donor" / "original.ptx", 75, k=2)
    text = RUN.replace("cuModuleLoadData", "cuModuleLoad")
    done = unrunnable(tmp_path, text, "k", env={"GPUSHIM_DONORS": tmp_path / "donor"}, k=2)
    assert done.out == "2\n"


@pytest.mark.parametrize("second, out", [(1, "10"), (2, "failed 209")])
def test_a_source_does_not_serve_two_static_kernels_of_one_name(second, out, tmp_path):
    parts = [
        nvcc.compile_to(
            "fatbin", module(tmp_path / f"{name}.ptx", 75, k=value), *nvcc.cubin_for(75)
        )
        for name, value in (("a", 1), ("b", second))
    ]
    assembly = tmp_path / "both.s"
    included = "".join(f'.incbin "{part}"\n' for part in parts)
    assembly.write_text(f'.section .nv_fatbin, "a"\n.balign 8\n.globl first\nfirst:\n{included}')
    library = cc.library(tmp_path / "libboth.so", assembly, "-Wl,-z,noexecstack")
    source = 'extern "C" __global__ void k(int* out, int value) { *out = value; }'
    variables = pack(tmp_path / "pack", {"match": "k", "source": "a.cu"}, a=source)
    text = """
        loaded = get("cuModuleLoadData", c.byref(c.c_char.in_dll(c.CDLL(args[0]), "first")))
        print(launch(get("cuModuleGetFunction", loaded, b"k"), 10))
    """
    done = script(text, library, sim=HOPPER, env=variables)
    assert done.out == f"{out}\n"
    assert ("different kernels of this name" in reasons(done)) == (second != 1)


def test_a_source_with_one_overload_does_not_serve_for_another(tmp_path):
    of_int, of_float = "_Z4fillPii", "_Z4fillPfi"
    source = "__global__ void fill(int* out, int value) { *out = value; }"
    variables = pack(tmp_path, {"match": "fill", "source": "a.cu"}, a=source)
    text = "code = Code('cuModuleLoadData', args[0]); print(*(status(code.kernel, n) for n in args[1:]))"
    done = unrunnable(tmp_path, text, of_int, of_float, env=variables, **{of_int: 0, of_float: 0})
    assert done.out == "0 218\n" and "another overload" in reasons(done)


def test_two_packs_that_share_a_source_each_use_their_own_headers(tmp_path):
    (tmp_path / "both.cu").write_text(
        """#include <factor.h>
        extern "C" __global__ void triple(int* out, int value) { *out = FACTOR * value; }
        extern "C" __global__ void negate(int* out, int value) { *out = FACTOR * value; }"""
    )
    for name, factor in ("triple", 3), ("negate", -1):
        entry = {"match": name, "source": tmp_path / "both.cu", "options": ["-I."]}
        variables = pack(tmp_path / name, entry)
        (tmp_path / name / "factor.h").write_text(f"#define FACTOR {factor}\n")
    variables["GPUSHIM_PACKS"] = f"{tmp_path}/triple:{tmp_path}/negate"
    done = script(RUN, machine_code("plain"), "triple", "negate", sim=HOPPER, env=variables)
    assert done.out == "30 -10\n"


def test_the_host_is_not_given_one_variable_for_another_of_its_name(tmp_path):
    hidden = "_ZN12_GLOBAL__N_11xE"
    contents = {"variables": ("x", hidden), "outer": "x", "inner": hidden}
    donor = module(tmp_path / "donor.ptx", 75, **contents)
    text = "Code('cuModuleLoadData', args[0]).variable(args[1])"
    done = unrunnable(tmp_path, text, hidden, env={"GPUSHIM_DONORS": donor}, **contents)
    assert done.out == "failed 218\n" and "several variables" in reasons(done)


def test_a_variable_stays_with_own_code_that_ran_because_the_source_lacks_its_kernel(tmp_path):
    source = (PROGRAMS / "stateful.cu").read_text().replace("raise_bias", "renamed")
    variables = pack(tmp_path, {"match": "*", "source": "a.cu"}, a=source)
    original = code("stateful", *nvcc.ptx_for(75))
    names = "raise_bias", "_Z15times_plus_biasILi2EEvPii"
    done = script(RUN, original, *names, sim=PASCAL, env=variables)
    assert done.out.split()[1] == str(10 * 2 + 5 + 10)
