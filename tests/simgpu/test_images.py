"""Which images the simulated driver takes. The images are made by NVIDIA's compilers."""

import subprocess
from pathlib import Path

import nvcc
import pytest
from nvcc import cubin_for, ptx_for
from places import NVCC, fetched

ANSWER = Path(__file__).parent / "programs" / "answer.cu"


@pytest.fixture
def ptx(tmp_path):
    """Writes a kernel that answers 42."""

    def write(version="7.0", target="sm_60", instruction="mov.u32 %r, 42;"):
        path = tmp_path / "a kernel.ptx"
        path.write_text(
            f"/* .version 1.0 */\r\n.version {version}\r\n.target {target}\r\n.address_size 64\n"
            ".visible .entry answer(.param .u64 out) {\n.reg .b32 %r; .reg .b64 %d;\n"
            f"ld.param.u64 %d, [out];\n{instruction}\nst.u32 [%d], %r;\nret;\n}}\n"
        )
        return path

    return write


def old_cubin(source, *flags):
    """ELF ABI 7."""
    cubin = source.with_suffix(".cubin")
    subprocess.run([fetched("ptxas-12.9") / "bin/ptxas", *flags, source, "-o", cubin], check=True)
    return cubin


def fatbin(*flags):
    return nvcc.compile_to("fatbin", ANSWER, *flags)


@pytest.mark.parametrize(
    ("machine", "version", "target", "status"),
    [
        ("--gpu sm_60 --driver 12.4", "8.4", "sm_60", 0),
        ("--gpu sm_60 --driver 12.4", "8.5", "sm_60", 222),
        ("--gpu sm_60 --driver 11.0", "7.1", "sm_60", 218),
        ("--gpu sm_70 --driver 13.0", "9.0", "sm_70", 0),
        ("--gpu sm_60", "7.0", "sm_70", 218),
        ("--gpu sm_90", "8.0", "sm_90a", 0),
        ("--gpu sm_100", "8.0", "sm_90a", 218),
        ("--gpu sm_103", "8.8", "sm_100f", 0),
        ("--gpu sm_120", "8.8", "sm_100f", 218),
    ],
)
def test_ptx_needs_a_known_version_and_a_fitting_target(
    probe, ptx, machine, version, target, status
):
    found = probe(machine, "module", ptx(version, target))
    assert (found["load"], found.get("answer")) == (status, None if status else 42)


def test_the_log_for_too_new_ptx_is_worded_as_the_real_compiler_s(probe, ptx):
    source = ptx("9.0")
    real = subprocess.run(
        [fetched("ptxas-12.9") / "bin/ptxas", source], capture_output=True, text=True
    )
    expected = real.stderr.replace(str(source), "application ptx input").strip()
    assert probe("--driver 12.9", "module", source)["log"] == expected


def test_a_real_ptxas_refuses_an_instruction_that_the_gpu_lacks(probe, ptx):
    fetched("ptxas-12.9")
    found = probe("--gpu sm_60", "module", ptx(instruction="dp4a.u32.u32 %r, %r, %r, %r;"))
    assert found["load"] == 218
    assert "'dp4a' requires .target sm_61" in found["log"]


def test_a_verdict_is_asked_for_once_and_without_the_preload(probe, ptx, tmp_path):
    spy = tmp_path / "ptxas"
    spy.write_text(
        f'#!/bin/sh\necho "$1$LD_PRELOAD" >> {tmp_path}/asked\nexec {NVCC.parent}/ptxas "$@"\n'
    )
    spy.chmod(0o755)
    options, env = f"--ptxas {spy} --cache {tmp_path}/cache", {"LD_PRELOAD": "libm.so.6"}
    for _ in range(2):
        assert probe(options, "module", ptx(), env=env)["answer"] == 42
    assert (tmp_path / "asked").read_text().split() == ["--version", "-arch"]


def test_large_ptx_is_checked_whole_but_compiled_only_when_registers_matter(probe, ptx, tmp_path):
    spy = tmp_path / "ptxas"
    spy.write_text(f'#!/bin/sh\necho "$2 $7" >> {tmp_path}/asked\nexec {NVCC.parent}/ptxas "$@"\n')
    spy.chmod(0o755)
    options = f"--ptxas {spy} --cache {tmp_path}/cache"

    def large(instruction):
        source = ptx(target="sm_75")
        others = "".join(f".entry other{n}() {{ {instruction} }}\n" for n in range(9))
        source.write_text(source.read_text() + others + " " * 2**19)
        return source

    assert probe(options, "module", large("ret;"))["answer"] == 42
    assert probe(options, "registers", large("ret;")) == probe("", "registers", ptx()) > 0
    assert (tmp_path / "asked").read_text().split() == ["compute_80", "sm_80", "answer"]
    # It needs sm_80, and is in a kernel that nobody asks for.
    assert probe(options, "module", large("cp.async.wait_all;"))["load"] == 218


def test_the_lack_of_a_fitting_ptxas_is_announced(probe, ptx):
    old = fetched("ptxas-12.0") / "bin/ptxas"
    assert probe(f"--gpu sm_120 --ptxas {old}", "module", ptx())["answer"] == 42
    assert probe.stderr.count("no ptxas for sm_120") == 1


@pytest.mark.parametrize(
    ("gpu", "env", "expected"),
    [
        ("sm_70", {}, {"load": 209}),
        ("sm_75", {}, {"answer": 75, "binary": 75}),
        ("sm_86", {}, {"launch": 801, "binary": 80, "parameter": 8}),
        ("sm_86", {"CUDA_FORCE_PTX_JIT": "1"}, {"answer": 86, "binary": 86}),
        ("sm_87", {}, {"answer": 86, "binary": 87}),
        ("sm_90", {}, {"answer": 90}),
        ("sm_120", {}, {"answer": 86, "binary": 120}),
        ("sm_120", {"CUDA_DISABLE_PTX_JIT": "1"}, {"load": 223}),
    ],
)
def test_a_gpu_takes_a_compatible_cubin_or_else_the_highest_ptx(probe, gpu, env, expected):
    image = fatbin(*ptx_for(75, 86, "90a"), *cubin_for(80))
    assert expected.items() <= probe(f"--gpu {gpu}", "module", image, env=env).items()


def test_each_device_chooses_for_itself(probe):
    image = fatbin(*ptx_for(75, 86, "90a"), *cubin_for(80))
    assert [probe("--gpu sm_60,sm_75", "module", image, d)["load"] for d in "01"] == [209, 0]


@pytest.mark.parametrize(
    ("mode", "driver", "status"),
    [("none", "12.3", 0), ("speed", "12.3", 0), ("size", "12.3", 200), ("size", "12.4", 0)],
)
def test_zstd_needs_a_12_4_driver(probe, ptx, mode, driver, status):
    source = ptx(target="sm_75", instruction="mov.u32 %r, 42;\n" * 100)
    image = source.with_suffix(".fatbin")
    tool = [NVCC.parent / "fatbinary", "-64", f"--create={image}", f"--compress-mode={mode}"]
    subprocess.run([*tool, f"--image3=kind=ptx,sm=75,file={source}"], check=True)
    assert (image.stat().st_size > 1000) == (mode == "none")
    found = probe(f"--driver {driver}", "module", image)
    assert (found["load"], found.get("answer")) == (status, None if status else 42)


@pytest.mark.parametrize(("gpu", "status"), [("sm_60", 209), ("sm_61", 0), ("sm_70", 209)])
def test_a_cubin_needs_its_own_major_architecture(probe, ptx, gpu, status):
    assert probe(f"--gpu {gpu}", "module", old_cubin(ptx(), "-arch=sm_61"))["load"] == status


@pytest.mark.parametrize(("target", "status"), [("100", 0), ("100a", 209)])
def test_a_locked_cubin_runs_on_one_gpu(probe, target, status):
    cubin = nvcc.compile_to("cubin", ANSWER, *cubin_for(target))
    assert probe("--gpu sm_103", "module", cubin)["load"] == status


def test_a_cubin_runs_from_registered_ptx(probe, ptx):
    source = ptx()
    cubin = old_cubin(source, "-arch=sm_80")
    assert probe("", "module", cubin)["launch"] == 801
    assert "machine code of answer" in probe.stderr
    assert probe(["--cubin-ptx", source], "module", cubin)["answer"] == 42
    assert probe(["--cubin-ptx", f"{cubin}={source}"], "module", cubin)["answer"] == 42
    assert probe(["--cubin-ptx", ptx(target="sm_70")], "module", cubin)["launch"] == 801


def test_a_cubin_with_line_information_runs_from_the_ptx_inside(probe):
    cubin = nvcc.compile_to("cubin", ANSWER, *cubin_for(80), "-lineinfo")
    assert probe("--gpu sm_86", "module", cubin)["answer"] == 80


@pytest.mark.parametrize(
    ("options", "env", "successes"),
    [
        ("--lazy-error load", {}, 0),
        ("--lazy-error get-kernel", {}, 1),
        ("", {}, 2),
        ("--lazy-error launch", {}, 3),
        ("--lazy-error launch", {"CUDA_MODULE_LOADING": "EAGER"}, 0),
    ],
)
def test_a_library_s_error_surfaces_at_the_chosen_call(probe, ptx, options, env, successes):
    statuses = probe(f"--driver 12.4 {options}", "library", ptx("8.8"), env=env)
    assert statuses == [0] * successes + [222]


@pytest.mark.parametrize(
    ("kind", "flags"), [("cubin", []), ("fatbin", []), ("fatbin", ["--compress-mode=size"])]
)
def test_a_damaged_image_gets_an_error_and_no_crash(probe, kind, flags):
    found = probe("", "damage", nvcc.compile_to(kind, ANSWER, *cubin_for(80), *flags))
    assert found["truncated"] == [200]
    assert {200} <= set(found["overwritten"]) <= {0, 200, 209}
