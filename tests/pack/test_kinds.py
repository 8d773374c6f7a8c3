"""What each kind of entry does."""

import os
import re
import shutil

import nvcc
import pytest
from client import LOADS, kernels, script
from packing import (
    BOTH,
    HOPPER,
    PASCAL,
    PROGRAMS,
    code,
    host,
    machine_code,
    mangled,
    pack,
    reasons,
    supplied,
)

RUN = "code = Code(*args[:2]); print(*(launch(code.kernel(name), 10) for name in args[2:]))"
TRIPLE = 'extern "C" __global__ void triple(int* out, int value) { *out = FACTOR * value; }'
TUNED = [f"_ZN3cub21CUB_300001_SM_750_8005TunedILi{n}EEEvPii" for n in (1, 2)]


def run(*names, env, sim=HOPPER, how="cuModuleLoadData", original=None):
    return script(RUN, how, original or machine_code("plain"), *names, sim=sim, env=env)


def donor(*targets):
    return {"GPUSHIM_DONORS": code("plain", *nvcc.ptx_for(*targets))}


@pytest.mark.parametrize("how", [load for load in LOADS if "Link" not in load])
def test_the_module_loads_and_only_the_kernel_with_no_replacement_fails(how, tmp_path):
    text = (
        "code = Code(*args); print(status(code.kernel, 'negate'), launch(code.kernel('triple'), 4))"
    )
    variables = pack(tmp_path, {"match": "tri*", "donor": code("plain", *nvcc.ptx_for(75))})
    done = script(text, how, machine_code("plain"), sim=HOPPER, env=variables)
    assert done.out == "209 12\n"
    assert "cannot run negate" in done.err and "cannot run triple" not in done.err


@pytest.mark.parametrize("stage", ["load", "get-kernel", "launch"])
def test_it_does_not_matter_where_the_driver_reports_a_librarys_error(stage):
    sim = f"{HOPPER} --lazy-error {stage}"
    assert run("triple", env=donor(75), sim=sim, how="cuLibraryLoadData").out == "30\n"


def test_a_healthy_module_keeps_its_own_kernels_and_nothing_is_said(tmp_path):
    variables = pack(tmp_path, host("*", "out_of_memory"))
    done = run("negate", env=variables, original=code("plain", *nvcc.ptx_for(75)))
    assert (done.out, done.err, done.events) == ("-10\n", "", [])


def test_packs_are_not_used_when_repairs_are_off():
    assert run("triple", env={**donor(75), "GPUSHIM_REPAIR": "off"}).out == "failed 209\n"


@pytest.mark.parametrize("how", BOTH)
def test_a_pack_comes_before_lowering_and_supplies_what_lowering_refuses(how, tmp_path):
    variables = pack(tmp_path, host("needs_clusters", "triple"), host("architecture", "triple"))
    names = "needs_clusters", "architecture", "through_bf16"
    original = kernels("fatbin", *nvcc.ptx_for(90))
    assert run(*names, env=variables, sim=PASCAL, how=how, original=original).out == "30 30 10\n"


def test_the_first_match_wins_but_a_donor_matches_only_what_it_has(tmp_path):
    other = {"match": "*", "donor": code("stateful", *nvcc.ptx_for(75))}
    entries = other, host("neg*", "triple"), host("*", "out_of_memory")
    done = run("triple", "negate", env=pack(tmp_path, *entries))
    assert done.out == "30 30\n"
    assert [detail.split()[0] for detail in supplied(done).values()] == ["donor", "host"]


@pytest.mark.parametrize("how", BOTH)
def test_listing_a_modules_kernels_gives_the_replacements(how):
    text = """
        code = Code(*args)
        kind = ("cuLibraryGetKernelCount", "cuLibraryEnumerateKernels") if code.is_library else (
            "cuModuleGetFunctionCount", "cuModuleEnumerateFunctions")
        count = get(kind[0], code.handle, kind=c.c_uint)
        found = (P * count)()
        call(kind[1], found, count, code.handle)
        print(sorted(launch(P(kernel), 10) for kernel in found))
    """
    done = script(text, how, machine_code("plain"), sim=HOPPER, env=donor(75))
    assert done.out == "[-10, 15, 30, 75, 75, 75]\n"


def test_each_kind_of_gpu_gets_its_own_replacement(tmp_path):
    text = """
        kernel = Code(*args).kernel("architecture")
        for ordinal in (0, 1, 0, 1):
            use_device(ordinal)
            print(launch(kernel), end=" ")
    """
    variables = pack(tmp_path, {"match": "*", "source": PROGRAMS / "plain.cu"})
    original = code("plain", *nvcc.cubin_for(80))
    done = script(text, "cuLibraryLoadData", original, sim="--gpu sm_75,sm_90", env=variables)
    assert done.out == "75 90 75 90 "


def test_a_donor_built_in_another_folder_has_the_anonymous_kernel(tmp_path):
    elsewhere = shutil.copy(PROGRAMS / "plain.cu", tmp_path)
    other_build = nvcc.compile_to("ptx", elsewhere, *nvcc.ptx_for(75))
    name = mangled("plain", "3add")
    assert name not in other_build.read_text()
    assert run(name, env={"GPUSHIM_DONORS": other_build}).out == "15\n"


def test_a_donor_may_be_a_folder_and_is_indexed_once(tmp_path):
    (tmp_path / "wheel" / "lib").mkdir(parents=True)
    shutil.copy(code("plain", *nvcc.ptx_for(75)), tmp_path / "wheel" / "lib")
    variables = {"GPUSHIM_DONORS": tmp_path / "wheel", "GPUSHIM_CACHE": tmp_path / "cache"}

    def entries():
        assert run("triple", env=variables).out == "30\n"
        return {path.name: path.stat().st_ino for path in (tmp_path / "cache").rglob("*")}

    first = entries()
    assert any(re.fullmatch("[0-9a-f]{32}", name) for name in first) and entries() == first


def test_a_donors_ptx_is_lowered_under_the_capability_rule():
    text = "print(capability(), launch(Code(*args).kernel('architecture')))"
    done = script(text, "cuModuleLoadData", machine_code("plain"), sim=PASCAL, env=donor(80))
    assert done.out == "80 80\n"


def test_a_donors_ptx_is_not_lowered_once_the_program_has_heard_the_truth(tmp_path):
    # The donor appears only after the query.
    text = """
        print(capability())
        Path(args[2]).symlink_to(args[3])
        print(launch(Code(*args[:2]).kernel("architecture")))
    """
    late = tmp_path / "late.fatbin"
    arguments = "cuModuleLoadData", machine_code("plain"), late, donor(80)["GPUSHIM_DONORS"]
    done = script(text, *arguments, sim=PASCAL, env={"GPUSHIM_DONORS": late})
    assert done.out == "60\nfailed 209\n" and "GPUSHIM_REPAIR=all" in reasons(done)


def test_a_source_sees_the_capability_that_the_program_hears(tmp_path):
    variables = pack(tmp_path, {"match": "*", "source": PROGRAMS / "plain.cu"})
    assert run("architecture", mangled("plain", "3add"), env=variables, sim=PASCAL).out == "60 15\n"


def test_a_kernel_from_source_keeps_the_capability_that_it_was_compiled_for(tmp_path):
    text = """
        kernel = Code("cuModuleLoadData", args[0]).kernel("architecture")
        print(launch(kernel), launch(kernel))
        Code("cuModuleLoadData", args[1])
        print(capability(), launch(kernel))
    """
    variables = pack(tmp_path, {"match": "architecture", "source": PROGRAMS / "plain.cu"})
    needs_lowering = code("stateful", *nvcc.ptx_for(80))
    done = script(text, machine_code("plain"), needs_lowering, sim=PASCAL, env=variables)
    assert done.out == "60 60\n60 60\n"


@pytest.mark.parametrize("sim, listed", [(PASCAL, 75), (HOPPER, 80)])
def test_cubs_kernels_are_made_for_a_member_of_their_list_and_say_so(sim, listed, tmp_path):
    text = """
        kernel = Code(*args[:2]).kernel(args[2])
        print(launch(kernel), get("cuFuncGetAttribute", PTX_VERSION, kernel, kind=c.c_int))
    """
    variables = pack(tmp_path, {"match": "cub::*", "source": PROGRAMS / "plain.cu"})
    done = script(text, "cuModuleLoadData", machine_code("plain"), TUNED[0], sim=sim, env=variables)
    assert done.out == f"{listed} {listed}\n"


def test_cubs_kernels_from_two_donors_agree_on_their_target_or_are_refused(tmp_path):
    def two(second):
        first = {"match": "*Tuned<1>", "donor": code("plain", *nvcc.ptx_for(75))}
        return run(*TUNED, env=pack(tmp_path, first, {"match": "*", "donor": second}))

    assert two(code("plain", *nvcc.ptx_for(75, 80))).out == "75 75\n"
    done = two(code("plain", *nvcc.ptx_for(80)))
    assert done.out == "failed 209\n" and "tuning for sm_75" in reasons(done)


def test_overloads_are_told_apart_by_their_parameters(tmp_path):
    source = """namespace {
        template <int kAmount> __global__ void add(int* out, float) { *out = 0; }
        template <int kAmount> __global__ void add(int* out, int value) { *out = value - kAmount; }
    }"""
    variables = pack(tmp_path, {"match": "add", "source": "add.cu"}, add=source)
    assert run(mangled("plain", "3add"), env=variables).out == "5\n"


def test_a_source_is_compiled_once_until_a_file_that_it_includes_changes(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "outer.h").write_text('/* 3 */ #include "../factor.h"\n')
    entry = {"match": "triple", "source": "triple.cu", "options": ["-I", "include"]}
    variables = pack(tmp_path, entry, triple=f"\ufeff#include <outer.h>\r\n{TRIPLE}\r\n")
    cache = tmp_path / "cache"

    def entries():
        return {(path, path.stat().st_ino) for path in cache.rglob("*")}

    def with_factor(factor):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        os.utime(tmp_path / "factor.h", (0, 0))
        before = entries()
        result = run("triple", env={**variables, "GPUSHIM_CACHE": cache}).out
        return result, entries() != before

    assert list(map(with_factor, (3, 3, 4))) == [("30\n", True), ("30\n", False), ("40\n", True)]


def test_a_source_may_be_ptx_as_an_editor_saves_it(tmp_path):
    ptx = code("plain", *nvcc.ptx_for(75), kind="ptx").read_text()
    (tmp_path / "Mine.PTX").write_text("\ufeff" + ptx, newline="\r\n")
    variables = pack(tmp_path, {"match": "*", "source": "Mine.PTX"})
    assert run("triple", env=variables, sim="--gpu sm_61 --driver 12.0").out == "30\n"


def test_a_source_never_sees_a_higher_capability_than_the_program_hears(tmp_path):
    entry = {"match": "*", "source": PROGRAMS / "plain.cu", "options": ["-arch=compute_90"]}
    assert run("architecture", env=pack(tmp_path, entry), sim="--gpu sm_86").out == "86\n"


def test_a_parameter_whose_offset_depends_on_the_gpu_is_no_other_layout(tmp_path):
    # ptxas puts it at 32 for sm_75, and the PTX says 64.
    source = """struct alignas(64) Map { int words[16]; };
        extern "C" __global__ void mapped(int* out, Map map) { *out = map.words[0]; }"""
    variables = pack(tmp_path, {"match": "*", "source": "mapped.cu"}, mapped=source)
    original = nvcc.compile_to("fatbin", tmp_path / "mapped.cu", *nvcc.cubin_for(75))
    text = "print(status(Code('cuModuleLoadData', args[0]).kernel, 'mapped'))"
    assert script(text, original, sim=HOPPER, env=variables).out == "0\n"
