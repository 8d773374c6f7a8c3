"""`gpushim selftest` on simgpu, a few checks at a time. test_every_gpu.py runs it whole."""

import sys
from pathlib import Path

import machine_code
import pytest
import shimmed
from client import script
from places import BUILD, GPUSHIM, SHIM, SOURCE, fetched

PASCAL = "--gpu sm_60 --driver 12.9"
BROKEN = {"command": BUILD / "gpushim-broken", "BROKEN_RULE": "dp4a:mad"}
DOT = "dp4a.u32.u32"
# 3 * 3 + 3; and a kernel that needs another family.
KERNELS = machine_code.kernel("dot", "dp4a.u32.u32 r, r, r, r;") + machine_code.kernel(
    "total", "redux.sync.add.u32 r, r, 1;"
)
BOTH = """
code = Code(*args)
for name in ("dot", "total"):
    try:
        print(launch(code.kernel(name), 3))
    except Failed as failure:
        print("failed")
"""


def words(text):
    return " ".join(text.split())


@pytest.fixture
def program(home, tmp_path):
    """Runs both kernels under the shim, with a cache."""
    path = tmp_path / "kernels.ptx"
    path.write_text(machine_code.HEADER.format(80) + KERNELS)
    env = home | {"GPUSHIM_CACHE": tmp_path / "cache"}
    return lambda sim=PASCAL, how="cuModuleLoad": script(BOTH, how, path, sim=sim, env=env)


@pytest.mark.parametrize("sim", ["--gpu sm_52 --driver 12.9", "--gpu sm_120 --driver 13.0"])
def test_a_check_of_each_kind_passes(findings, disassemblers, sim):
    chosen = ["movmatrix", "clz.b64", "by cuLibraryLoadData", "fat-binaries", "in-step", "captured"]
    found = findings(f"{sim} --cublas 12", *chosen, **disassemblers)
    assert (found["failures"], found["status"], found["skipped"]) == ([], 0, 0)
    assert found["families"]["passed"] - {"native"} == {
        *("matrices", "lifted-integers", "lower-version", "lower-target", "recover-ptx", "lift"),
        *("fat-binaries", "in-step", "cublas-retry", "cublas-kernel"),
    }
    assert not Path(found["record"]).parent.exists()


def test_the_table_says_what_is_skipped_and_that_simulated_times_mean_nothing(selftest):
    done = selftest("--gpu sm_61 --driver 12.9", "lifted-halves", "captured", "int8 dot product")
    text = words(done.out)
    assert done.status == 0
    assert "lifted-halves 16-bit floats 2 skipped" in text
    assert "2 checks of lifted-halves: gpushim found no nvdisasm" in text
    assert "2 checks of cublas-retry, cublas-kernel: found no cuBLAS" in text
    assert "This GPU is simulated, so the times mean nothing." in text
    assert "2 passed, 0 failed, 4 skipped" in text
    assert max(map(len, done.out.splitlines())) <= 80


def test_what_an_old_driver_lacks_is_skipped(findings):
    found = findings("--gpu sm_70 --driver 11.4", "lower-version", "context-ids", "lazy-errors")
    assert (found["status"], found["passed"], found["skipped"]) == (0, 6, 5)


def test_a_run_that_checks_nothing_does_not_pass(selftest):
    done = selftest(PASCAL, "toolkits")
    assert (done.status, "Nothing was checked." in done.out) == (1, True)


def test_a_broken_rule_is_named_and_refused_even_from_the_cache_until_it_passes(selftest, program):
    assert program().out == "12\n3\n"

    done = selftest(PASCAL, DOT, "redux.sync.add.u32 among whole warps", **BROKEN)
    assert done.status == 1
    assert "integers dot products and bit fields 1 FAILED" in words(done.out)
    assert "warps sums and votes across a warp 2 passed" in words(done.out)
    assert "gpushim now refuses: integers." in words(done.out)

    refused = program()
    assert refused.out == "failed\n3\n"
    assert "'integers' failed gpushim's selftest" in words(refused.err)
    assert "gpushim selftest integers" in refused.err
    assert any("from the cache" in event["detail"] for event in refused.of("repair"))
    assert program(how="cuLinkAddFile").out.startswith("failed")
    # Another GPU and another driver have not been found faulty.
    assert program("--gpu sm_52 --driver 12.9").out == "12\n3\n"
    assert program("--gpu sm_60 --driver 12.8").out == "12\n3\n"

    # Other checks of the family prove nothing of the one that failed.
    assert "now refuses: integers" in words(selftest(PASCAL, "dp2a.lo.u32.u32").out)
    done = selftest(PASCAL, DOT)
    assert (done.status, "No longer refused: integers." in done.out) == (0, True)
    assert program().out == "12\n3\n"


def test_doctor_lists_what_is_refused(selftest, home):
    selftest(PASCAL, DOT, **BROKEN)
    done = shimmed.run(GPUSHIM, "doctor", "--verbose", sim=PASCAL, preload=None, env=home)
    assert "and are refused: integers." in words(done.out)


def test_a_failure_outside_the_sample_is_tried_again_with_its_family(findings):
    name = "cvt.pack.sat.s8.s32.b32"
    assert findings(f"{PASCAL} --miscompile max.s32=min.s32", name)["refused"] == ["integers"]
    again, sample = findings(PASCAL, "integers"), findings(PASCAL, "integers")
    assert again["refused"] == []
    assert [any(name in one["name"] for one in run["checks"]) for run in (again, sample)] == [
        True,
        False,
    ]


def test_a_function_for_other_objects_to_call_is_refused_too(selftest, home, tmp_path):
    path = tmp_path / "function.ptx"
    body = ".visible .func (.reg .b32 r) dot(.reg .b32 a) { dp4a.u32.u32 r, a, a, a; ret; }"
    path.write_text(machine_code.HEADER.format(80) + body)
    link = "print(status(Code, 'cuLinkAddFile', args[0]))"
    assert script(link, path, sim=PASCAL, env=home).out == "0\n"
    selftest(PASCAL, DOT, **BROKEN)
    done = script(link, path, sim=PASCAL, env=home)
    assert (done.out, "'integers' failed" in done.err) == ("218\n", True)


def test_a_gpu_that_divides_wrongly_loses_lifted_floats_and_keeps_the_rest(
    findings, disassemblers, home, tmp_path
):
    faulty = f"{PASCAL} --miscompile div.rn.f32=mul.rn.f32"
    found = findings(faulty, "div.rn.f32, in lifted-floats", "clz.b64", **disassemblers)
    assert (found["status"], found["refused"]) == (1, ["lifted-floats"])
    assert found["families"]["passed"] == {"lifted-integers"}

    text = machine_code.kernel("dot", "mov.b32 f, r; add.f32 f, f, f; mov.b32 r, f;")
    text += machine_code.kernel("total", "popc.b32 r, r;")
    cubin = machine_code.assemble(
        fetched("ptxas-12.9") / "bin/ptxas", tmp_path / "a.cubin", 75, text
    )
    done = script(BOTH, "cuModuleLoad", cubin, sim=PASCAL, env=home | disassemblers)
    assert (done.out, "'lifted-floats' failed" in done.err) == ("failed\n2\n", True)


def test_a_gemm_fallback_that_fails_is_refused(findings, home):
    sim, check = f"{PASCAL} --cublas 12", "cublas-kernel: GemmEx of f64"
    multiply = """
import sys; from blas_client import *
start()
one = c.c_double(1)
operands = [Operand(upload(bytes(8)), "f64", 1, 0, 1, 1) for _ in range(3)]
print(Blas("libcublas.so.12").gemm("cublasGemmEx", transa=0, transb=0, m=1, n=1, k=1,
    alpha=c.addressof(one), beta=c.addressof(one), operands=operands, compute=70))
"""

    def forced():
        env = home | {"GPUSHIM_FORCE_GEMM": "cublas-kernel"}
        folder = SOURCE / "tests/blas/programs"
        return shimmed.run(sys.executable, "-SBc", multiply, sim=sim, env=env, cwd=folder)

    found = findings(f"{sim} --miscompile st.global=//", check)
    assert found["refused"] == ["cublas-kernel"]
    done = forced()
    assert (done.out, "'cublas-kernel' failed" in done.err) == ("15\n", True)
    assert findings(sim, check)["refused"] == []
    assert forced().out == "0\n"


def test_a_way_of_loading_costs_its_repair_only_if_it_gives_a_wrong_result(findings, program):
    check = "lower-target by cuLinkAddData"
    found = findings(f"{PASCAL} --fail cuLinkComplete=999", check)
    assert (found["status"], found["families"]["failed"], found["refused"]) == (
        1,
        {"lower-target"},
        [],
    )
    found = findings(f"{PASCAL} --miscompile atom.global.add=atom.global.max", check)
    assert found["refused"] == ["lower-target"]
    done = program()
    assert (done.out, "'lower-target' failed" in done.err) == ("failed 218\n", True)


@pytest.mark.parametrize("sim", [PASCAL, "--gpu sm_120"])
def test_a_slab_that_loses_its_stores_costs_the_spilling_of_shared_memory(findings, sim):
    assert findings(f"{sim} --miscompile st.global=//", "spill-shared")["refused"] == [
        "spill-shared"
    ]
    found = findings(sim, "spill-shared")
    assert (found["passed"], found["refused"]) == (1, [])


def test_it_goes_on_after_a_fault_has_ended_the_context(findings):
    faulty = f"{PASCAL} --miscompile shfl.sync.bfly=trap;shfl.sync.bfly"
    found = findings(faulty, DOT, "redux.sync.add.u32 among whole warps", "fat-binaries")
    assert found["families"]["failed"] == {"warps"}
    assert found["families"]["passed"] == {"integers", "fat-binaries"}
    assert "CUDA_ERROR_LAUNCH_FAILED" in found["failures"][0]["detail"]


def test_a_crash_is_put_down_to_the_check_that_was_running(findings, tmp_path):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo "release 12.9," || kill -SEGV $PPID\n'
    )
    ptxas.chmod(0o700)
    found = findings(f"{PASCAL} --ptxas {ptxas} --cache {tmp_path}/sim", "dp4a.u32.")
    assert (found["failed"], found["refused"]) == (2, ["integers"])
    assert "Segmentation fault" in found["failures"][1]["detail"]


def test_a_full_gpu_is_no_fault_and_clears_none(findings):
    full = f"{PASCAL} --fail cuMemAlloc=2"
    found = findings(full, DOT)
    assert (found["status"], found["skipped"], found["refused"]) == (1, 1, [])
    findings(PASCAL, DOT, **BROKEN)
    assert findings(full, DOT)["refused"] == ["integers"]


def test_the_users_settings_and_preload_change_nothing(findings):
    settings = {"GPUSHIM_REPAIR": "off", "CUDA_DISABLE_PTX_JIT": "1", "LD_PRELOAD": SHIM}
    found = findings(PASCAL, "lower-version by cuModuleLoadData", "lazy-errors", **settings)
    assert (found["passed"], found["status"]) == (3, 0)


def test_the_report_has_the_machine_and_the_failure_but_not_the_home(selftest, tmp_path):
    done = selftest(PASCAL, "--markdown", DOT, **BROKEN)
    assert done.out.startswith("### gpushim selftest: FAILED\n")
    assert "Tesla P100 (simulated) (sm_60), driver 575 (CUDA 12.9)" in done.out
    assert "| `integers` | dot products and bit fields | 1 FAILED |" in done.out
    assert "~/.local/share/gpushim/selftest/" in done.out and str(tmp_path) not in done.out


def test_a_failure_that_cannot_be_remembered_is_not_said_to_be(selftest):
    done = selftest(PASCAL, DOT, **BROKEN, XDG_DATA_HOME="/dev/null")
    assert (done.status, "now refuses" in done.out) == (2, False)
    assert "the shim will not know of this result: /dev/null" in done.err


@pytest.mark.parametrize(
    ("sim", "name", "status", "text"),
    [
        ("--gpu none", "matrices", 1, "there is no GPU to test."),
        (PASCAL, "matrixes", 2, "no check has 'matrixes' in its name"),
        (
            f"{PASCAL} --fail cuDevicePrimaryCtxRetain=46",
            "matrices",
            1,
            "in use by another program",
        ),
    ],
)
def test_it_says_why_it_cannot_start(selftest, sim, name, status, text):
    done = selftest(sim, name)
    assert (done.status, text in words(done.out + done.err)) == (status, True)
    assert "now refuses" not in done.out
