"""`gpushim prepare` fills the entries that the shim then asks for."""

import json
import os
import pty
import re
import shutil
import subprocess

import nvcc
import pytest
import shimmed
from client import kernels, script
from inspecting import install, make_environment
from places import GPUSHIM, SOURCE

PASCAL = "--gpu sm_61 --driver 12.9"
LAUNCH = "print(launch(Code(*args).kernel('through_bf16'), 259))"


@pytest.fixture
def env(tmp_path):
    return {"GPUSHIM_CACHE": tmp_path / "cache"}


@pytest.fixture
def fatbin():
    return kernels("fatbin", *nvcc.ptx_for(90))


def prepare(path, options, env):
    done = shimmed.run(GPUSHIM, "prepare", path, *options.split(), preload=None, env=env)
    done.found = json.loads(done.out) if "--json" in options else None
    return done


def entries(env):
    return set(env["GPUSHIM_CACHE"].rglob("*"))


def details(done):
    return [event["detail"] for event in done.of("repair") if "kernel" in event]


def trace_of(how, path, tmp_path):
    script(LAUNCH, how, path, sim=PASCAL, env={"GPUSHIM_TRACE": tmp_path / "trace"})
    return tmp_path / "trace"


@pytest.mark.parametrize("kind", ["fatbin", "ptx"])
def test_a_file_is_prepared_for_each_gpu_and_driver(kind, env):
    path = kernels(kind, *nvcc.ptx_for(90))
    done = prepare(path, "--gpu sm_61,7.5 --driver 12.9 --driver 550 --json", env)
    machines = [(row["sm"], row["driver"]) for row in done.found["files"]]
    assert machines == [(61, "12.4"), (61, "12.9"), (75, "12.4"), (75, "12.9")]
    assert done.status == 1
    assert [kernel["name"] for kernel in done.found["files"][0]["refused"]] == ["needs_clusters"]
    for sm, driver in machines:
        sim = f"--gpu sm_{sm} --driver {driver}"
        ran = script(LAUNCH, "cuModuleLoadData", path, sim=sim, env=env)
        assert (ran.out, details(ran)) == ("260\n", [f"sm_90 to sm_{sm}, from the cache"])


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]])
def test_a_prepared_program_adds_nothing_to_the_cache(flags, env):
    folder = SOURCE / "tests" / "simgpu" / "programs"
    sources = [folder / "caller.cu", folder / "callee.cu"] if flags else [folder / "tour.cu"]
    program = nvcc.program(sources, *nvcc.ptx_for(80, 90), *nvcc.cubin_for(90), *flags)
    volta = "--gpu sm_70 --driver 12.9"
    assert prepare(program, volta, env).status == 0
    before = entries(env)
    ran = shimmed.run(program, sim=volta, env=env)
    assert (ran.status, "lower-target" in ran.methods) == (0, True)
    assert entries(env) == before


@pytest.mark.parametrize("how", ["cuModuleLoad", "cuLibraryLoadFromFile", "cuLinkAddFile"])
def test_a_trace_gives_exactly_the_entries_that_its_run_makes(how, fatbin, env, tmp_path):
    prepare(trace_of(how, fatbin, tmp_path), "", env)
    prepared = entries(env)
    shutil.rmtree(env["GPUSHIM_CACHE"])
    script(LAUNCH, how, fatbin, sim=PASCAL, env=env)
    assert len(prepared) > 2
    assert entries(env) <= prepared
    # Only for a link, the list of the module's parts is spare.
    assert len(prepared - entries(env)) == (how == "cuLinkAddFile")


def test_a_trace_can_be_prepared_for_another_gpu(fatbin, env, tmp_path):
    (trace,) = trace_of("cuModuleLoad", fatbin, tmp_path).iterdir()
    done = prepare(trace, "--gpu sm_70", env)
    assert done.status == 0
    assert "on sm_70, CUDA 12.9: 1 kernel prepared\n" in done.out
    assert "1 kernel prepared (1 cached before)" in prepare(trace, "--gpu sm_70", env).out
    ran = script(LAUNCH, "cuModuleLoad", fatbin, sim="--gpu sm_70 --driver 12.9", env=env)
    assert details(ran) == ["sm_90 to sm_70, from the cache"]


def test_a_module_that_was_made_in_memory_is_reported(fatbin, env, tmp_path):
    done = prepare(trace_of("cuModuleLoadData", fatbin, tmp_path), "", env)
    assert done.status == 1
    assert "made a module in memory, which cannot be prepared" in done.err


def test_a_traced_file_that_has_changed_or_gone_is_reported(fatbin, env, tmp_path):
    copy = shutil.copy(fatbin, tmp_path / "copy.fatbin")
    trace = trace_of("cuModuleLoad", copy, tmp_path)
    copy.write_text(".version 8.0\n.target sm_90\n.address_size 64\n.entry other() { ret; }")
    assert "lacks 1 kernel that the trace names" in prepare(trace, "", env).err
    copy.unlink()
    done = prepare(trace, "", env)
    assert done.status == 1
    assert f"{copy}: No such file" in done.err


def test_code_that_needs_no_rewriting_or_has_no_ptx_is_told_apart(fatbin, env):
    done = prepare(fatbin, "--gpu sm_90 --driver 12.4", env)
    assert (done.status, "nothing to cache for 1 module" in done.out) == (0, True)
    done = prepare(kernels("fatbin", *nvcc.cubin_for(90)), PASCAL, env)
    assert (done.status, "none that can be repaired" in done.err) == (1, True)


def test_a_cache_that_is_too_small_is_reported(fatbin, env):
    done = prepare(fatbin, PASCAL, env | {"GPUSHIM_CACHE_SIZE": "2K"})
    assert "Raise GPUSHIM_CACHE_SIZE" in done.err


@pytest.fixture
def site(fatbin, tmp_path):
    """An environment in which one package needs a repair, and has data that is no trace."""
    site = make_environment(tmp_path / "venv")
    install(site, "newer", "1.0", "newer/kernels.fatbin", fatbin)
    install(site, "older", "1.0", "older/kernels.fatbin", kernels("fatbin", *nvcc.ptx_for(75)))
    (site / "newer/samples.jsonl").write_text('{"text": "hello"}\n')
    return site


@pytest.mark.parametrize("words", ["", "newer", "{site}"])
def test_an_environment_is_prepared_for_the_gpu_at_hand(words, site, env, tmp_path):
    turing = "--gpu sm_75 --driver 13.0"
    env["VIRTUAL_ENV"] = tmp_path / "venv"
    command = [GPUSHIM, "prepare", *words.format(site=site).split(), "--json"]
    done = shimmed.run(*command, sim=turing, preload=None, env=env)
    (found,) = json.loads(done.out)["files"]
    assert (found["path"], found["sm"]) == (str(site / "newer/kernels.fatbin"), 75)
    (detail,) = details(script(LAUNCH, "cuModuleLoad", found["path"], sim=turing, env=env))
    assert "from the cache" in detail


def test_an_environment_that_suits_the_gpu_needs_nothing(site, env, tmp_path):
    options = "--gpu sm_90 --driver 13.0"
    done = prepare(f"--python={tmp_path}/venv/bin/python", options, env)
    assert (done.status, "Nothing there needs" in done.out) == (0, True)


def test_it_stops_before_the_cache_overflows_and_goes_on_with_the_size_it_names(fatbin, env):
    drivers = ",".join(f"12.{minor}" for minor in (0, 1, 2, 3, 4, 5, 6, 8, 9))
    options = f"--gpu sm_60,sm_61,sm_70 --driver {drivers} --jobs 1 --json"
    first = prepare(fatbin, options, env | {"GPUSHIM_CACHE_SIZE": "200K"})
    made = sum(row["kernels"] for row in first.found["files"])
    assert first.status == 1 and "will not fit" in first.err
    (size,) = re.findall(r"stopped with .* GPUSHIM_CACHE_SIZE=(\w+)", first.found["problems"][0])
    second = prepare(fatbin, options, env | {"GPUSHIM_CACHE_SIZE": size})
    assert second.found["problems"] == []
    assert 0 < made == sum(row["already_cached"] for row in second.found["files"])


def test_wrong_usage_is_named(fatbin, env, tmp_path):
    for path, options, words in [
        (fatbin, "--gpu sm_61", "--gpu and --driver must name the machine"),
        (fatbin, "--gpu sm_61,volta --driver 12.9", "--gpu volta is not one GPU"),
        (fatbin, f"{PASCAL} --cache off", "the cache is off"),
        (fatbin, f"{PASCAL} --cache {fatbin}", "cannot write to the cache"),
        (tmp_path, "", "holds no traces"),
        (tmp_path / "absent", "", "No such file"),
        (GPUSHIM, PASCAL, "has no device code"),
        (__file__, PASCAL, "not a fat binary, a cubin or PTX"),
    ]:
        done = prepare(path, options, env)
        assert (done.status, words in done.err) == (2, True), done.err


def test_only_a_terminal_gets_a_progress_bar(fatbin, env):
    assert prepare(fatbin, PASCAL, env).err == ""
    ours, theirs = pty.openpty()
    subprocess.run([GPUSHIM, "prepare", fatbin, *PASCAL.split()], stderr=theirs, env=env)
    assert b"#] 100%" in os.read(ours, 4096)
