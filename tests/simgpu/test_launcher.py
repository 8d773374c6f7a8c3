"""simgpu's options, and what libcuda.so.1 exports."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from places import BUILD, CUDA_INCLUDE, fetched
from simulator import simulate

DRIVER = BUILD / "sim" / "libcuda.so.1"


def exports(library):
    return subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()


def test_the_command_keeps_its_arguments_preload_and_exit_status():
    script = 'echo "$LD_PRELOAD $LD_LIBRARY_PATH $1 $2"; exit 7'
    env = {"LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/other"}
    done = simulate("", "sh", "-c", script, "sh", "[1,2]", "--gpu", env=env)
    assert (done.returncode, done.stdout) == (7, f"libm.so.6 {DRIVER.parent}:/other [1,2] --gpu\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--gpu sm_65", "'sm_65' is not one of sm_50"),
        ("--gpu sm_120 --driver 12.4", "needs 12.8"),
        ("--driver 550", "not a CUDA release"),
        ("--fail cuInit", "NAME=CODE"),
        ("--fail cuInit=1@0", "NAME=CODE"),
        ("--lazy-error never", "get-kernel"),
        ("--ptxas /missing", "cannot run '/missing'"),
        ("--cubin-ptx /missing", "cannot read '/missing'"),
        ("--log /missing/log", "cannot write"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, cause):
    done = simulate(options, "true")
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("visible", "expected"),
    [("1,0", ["Tesla V100", "Tesla P100"]), ("1,5,0", ["Tesla V100"]), ("", [])],
)
def test_visible_devices_are_chosen_and_say_that_they_are_simulated(probe, visible, expected):
    found = probe("--gpu SM_60,7.0", "devices", env={"CUDA_VISIBLE_DEVICES": visible})
    assert found == ([f"{name} (simulated)" for name in expected] or 100)


def test_calls_fail_on_request_and_are_logged(probe, tmp_path):
    options = (
        "--fail cuInit=999@2 --fail cuMemFree=CUDA_ERROR_OUT_OF_MEMORY "
        f"--fail cuStreamQuery_ptsz=600 --log {tmp_path}/log"
    )
    expected = [
        ("cuInit", 0),
        ("cuInit", 999),
        ("cuInit", 0),
        ("cuMemFree_v2", 2),
        ("cuStreamQuery_ptsz", 600),
        ("cuStreamQuery", 201),
    ]
    names, statuses = zip(*expected, strict=True)
    assert probe(options, "call", *names) == list(statuses)
    assert (tmp_path / "log").read_text().splitlines() == [f"{n} {s}" for n, s in expected]


def test_what_is_too_new_is_absent_or_801_and_what_is_not_simulated_is_801(probe):
    names = ["cuFuncGetName", "cuTexRefCreate", "cuGetExportTable"]
    assert probe("--driver 12.2", "call", *names) == [801] * 3
    queries = [["cuFuncGetName", 12020, 0], ["cuTexRefCreate", 12020, 0], ["cuInit", 12030, 0]]
    request = json.dumps({"exports": names, "queries": queries})
    assert probe("--driver 12.2", "look_up", input=request) == [[0, 1, []], [0, 0, []], [1, 0, []]]


def test_only_driver_functions_are_exported_and_the_real_driver_has_each():
    real = fetched("driver-595") / "cuda-compat/libcuda.so.1"
    assert "cuLaunchKernel_ptsz" in exports(DRIVER)
    assert all(re.fullmatch(r"cu[A-Z]\w+|simgpu_bytes_used", name) for name in exports(DRIVER))
    # The weak ones are not simulated, and some are newer than that driver.
    simulated = re.findall(r" T (cu\w+)", subprocess.check_output(["nm", "-D", DRIVER], text=True))
    assert len(simulated) > 200 and set(simulated) <= set(exports(real))


def test_every_look_up_gives_the_export_that_the_real_driver_gives(probe):
    real = fetched("driver-595") / "cuda-compat"
    typedefs = re.findall(r"PFN_(cu\w+?)_v(\d+)", (CUDA_INCLUDE / "cudaTypedefs.h").read_text())
    queries = sorted(
        {(name, v, flags) for name, own in typedefs for v in (int(own), 13000) for flags in (0, 2)}
    )
    request = json.dumps({"exports": exports(real / "libcuda.so.1"), "queries": queries})
    command = [sys.executable, Path(__file__).parent / "programs/probe.py", "look_up"]
    expected = subprocess.check_output(
        command, input=request, text=True, env={"LD_LIBRARY_PATH": str(real)}
    )
    answers = zip(queries, probe("", "look_up", input=request), json.loads(expected), strict=True)
    offered = [(query, ours[2], theirs[2]) for query, ours, theirs in answers if ours[2]]
    assert len(offered) > 500
    wrong = [row for row in offered if row[1][0] not in row[2]]
    assert not wrong, "\n".join(map(str, wrong))
