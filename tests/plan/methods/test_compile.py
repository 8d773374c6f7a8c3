"""The `compile` repair, with the real ptxas 12.9 for a simulated 12.0 driver."""

import json
from pathlib import Path

import nvcc
import pytest
import shimmed
from client import kernels, script
from places import GPUSHIM, fetched

OLD_DRIVER = "--gpu sm_80 --driver 12.0"
LAUNCH = "print(launch(Code(*args).kernel('wide_load'), 100))"


def fatbin(*flags):
    """simgpu runs a cubin only if it has line information, so that option must reach ptxas."""
    source = Path(__file__).with_name("wide_atomic.cu")
    return nvcc.compile_to("fatbin", source, *nvcc.ptx_for(80), "-lineinfo", *flags)


@pytest.fixture
def env():
    fetched("ptxas-12.0")
    return {"GPUSHIM_LIBRARIES": fetched("ptxas-12.9")}


@pytest.mark.parametrize("flags", [[], ["-DALONE"]])
@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuLibraryLoadData"])
def test_a_newer_ptxas_compiles_what_the_driver_cannot(how, flags, env):
    done = script(LAUNCH, how, fatbin(*flags), sim=OLD_DRIVER, env=env)
    assert done.out == "142\n"
    assert "compile" in done.methods


def test_a_compiler_that_is_no_newer_leaves_the_kernel_refused():
    env = {"GPUSHIM_LIBRARIES": fetched("ptxas-12.0")}
    done = script(LAUNCH, "cuModuleLoadData", fatbin(), sim=OLD_DRIVER, env=env)
    if "compile" in done.methods:
        pytest.skip("this machine has a newer CUDA 12 toolkit of its own")
    assert done.out.startswith("failed")
    assert "PTX 8.3" in done.of("refusal")[0]["reason"]


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: None"])
def test_the_program_may_ignore_or_handle_sigchld(handler, env, tmp_path):
    # simgpu starts compilers too: a first run leaves it their verdicts.
    sim = f"{OLD_DRIVER} --cache {tmp_path}"
    script(LAUNCH, "cuModuleLoadData", fatbin(), sim=sim, env=env)
    text = f"import signal; signal.signal(signal.SIGCHLD, {handler}); {LAUNCH}"
    assert script(text, "cuModuleLoadData", fatbin(), sim=sim, env=env).out == "142\n"


def test_a_link_gets_a_relocatable_cubin_with_the_fat_binarys_options(env, tmp_path):
    spy = tmp_path / "ptxas"
    real = env["GPUSHIM_LIBRARIES"] / "bin" / "ptxas"
    spy.write_text(f'#!/bin/sh\necho "$@" >> "$0.log"\nexec "{real}" "$@"\n')
    spy.chmod(0o700)
    env = {"GPUSHIM_LIBRARIES": tmp_path}
    # simgpu links cubins, but cannot run the result.
    text = "print(status(Code(*args).kernel, 'wide_load'))"
    done = script(text, "cuLinkAddData", fatbin("-maxrregcount=40"), sim=OLD_DRIVER, env=env)
    assert (done.out, "compile" in done.methods) == ("0\n", True)
    compilation = (tmp_path / "ptxas.log").read_text().splitlines()[-1].split()
    assert {"-maxrregcount=40", "--compile-only", "sm_80"} <= set(compilation)


def test_a_compilation_in_a_trace_is_prepared(env, tmp_path):
    traced = env | {"GPUSHIM_TRACE": tmp_path / "trace"}
    script(LAUNCH, "cuModuleLoad", fatbin(), sim=OLD_DRIVER, env=traced)
    env["GPUSHIM_CACHE"] = tmp_path / "cache"
    prepared = shimmed.run(GPUSHIM, "prepare", tmp_path / "trace", "--json", preload=None, env=env)
    assert (prepared.status, json.loads(prepared.out)["problems"]) == (0, [])
    entries = set((tmp_path / "cache").rglob("*"))
    assert script(LAUNCH, "cuModuleLoad", fatbin(), sim=OLD_DRIVER, env=env).out == "142\n"
    assert set((tmp_path / "cache").rglob("*")) == entries


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("exec sleep 1000", "was stopped after 3 seconds"),
        ("kill -KILL $$", "was killed by signal 9"),
        ("exec yes", "was stopped for writing too much"),
    ],
)
def test_a_compiler_that_misbehaves_costs_one_repair(fault, words, env, tmp_path):
    real = env["GPUSHIM_LIBRARIES"] / "bin" / "ptxas"
    broken = tmp_path / "ptxas"
    broken.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec "{real}" "$1"\n{fault}\n')
    broken.chmod(0o700)
    text = """
        print(status(lambda: launch(Code("cuModuleLoadData", args[0]).kernel("wide_load"))))
        print(launch(Code("cuModuleLoadData", args[1]).kernel("twice_plus_bias"), 10))
    """
    env = {"GPUSHIM_LIBRARIES": tmp_path, "GPUSHIM_COMPILE_SECONDS": 3}
    images = fatbin("-DALONE"), kernels("ptx", *nvcc.ptx_for(80))
    done = script(text, *images, sim=OLD_DRIVER, env=env)
    alone = script(text, *images, sim=OLD_DRIVER, preload=None)
    assert done.out.split() == [alone.out.split()[0], "25"] and not done.out.startswith("0")
    assert any(f"{broken} {words}" in line for line in done.messages)
