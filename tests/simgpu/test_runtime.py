"""nvcc-built programs on simgpu's runtime."""

import subprocess
from pathlib import Path

import nvcc
import pytest
from simulator import simulate

PROGRAMS = Path(__file__).parent / "programs"
TOUR = PROGRAMS / "tour.cu"
RELOCATABLE = [PROGRAMS / "caller.cu", PROGRAMS / "callee.cu"]
# An sm_86 multiprocessor holds 1536 threads, so six blocks of 256.
TOUR_OUTPUT = """\
launch 100 203 106 209
managed 1
too much shared memory 1
too many threads 9
extended 101 204 107 210
captured 101 204 107 210
replayed 1000 2204 2107 2210
device 8.6 ptx 80 binary 86 blocks 6
"""
NO_IMAGE = (
    "209 cudaErrorNoKernelImageForDevice: "
    "no kernel image is available for execution on the device\n"
)


def calls(log):
    return {line.split()[0] for line in log.read_text().splitlines()}


@pytest.mark.parametrize("runtime", ["static", "shared"])
@pytest.mark.parametrize(
    ("release", "used", "unused"),
    [
        ("13", "cuLibraryGetKernel", "cuModuleGetFunction"),
        ("12", "cuModuleGetFunction", "cuLibraryGetKernel"),
    ],
)
def test_an_ordinary_program_runs_by_either_release_s_calls(
    runtime, release, used, unused, tmp_path
):
    program = nvcc.program(TOUR, *nvcc.ptx_for(80), runtime=runtime)
    done = simulate(f"--gpu sm_86 --runtime {release} --log {tmp_path}/log", program)
    assert (done.stdout, done.stderr) == (TOUR_OUTPUT, "")
    assert {"cuGetProcAddress_v2", "cuLibraryLoadData", used} <= calls(tmp_path / "log")
    assert unused not in calls(tmp_path / "log")


def test_the_shared_program_loads_simgpu_s_runtime():
    program = nvcc.program(TOUR, *nvcc.ptx_for(80), runtime="shared")
    assert str(nvcc.RUNTIME) in subprocess.check_output(["ldd", program], text=True)


def test_a_per_thread_build_reaches_the_per_thread_entries(tmp_path):
    program = nvcc.program(TOUR, *nvcc.ptx_for(80), "--default-stream=per-thread")
    assert simulate(f"--gpu sm_86 --log {tmp_path}/log", program).stdout == TOUR_OUTPUT
    assert {"cuLaunchKernel_ptsz", "cuMemcpyDtoH_v2_ptds"} <= calls(tmp_path / "log")
    assert "cuLaunchKernel" not in calls(tmp_path / "log")
    extended = "cuLaunchKernelEx_ptsz 0 kernel=_Z3addIiEvPT_S0_ attributes=8"
    assert extended in (tmp_path / "log").read_text().splitlines()


def test_the_oldest_supported_driver_gets_as_far_as_judging_the_image():
    program = nvcc.program(RELOCATABLE, *nvcc.ptx_for(80), "-rdc=true", "-no-compress")
    assert simulate("--driver 12.0", program).stdout.startswith("222 ")


@pytest.mark.parametrize("release", ["12", "13"])
@pytest.mark.parametrize("stage", ["load", "get-kernel", "get-function", "launch"])
def test_a_launch_reports_a_missing_image_wherever_the_driver_does(release, stage):
    program = nvcc.program(RELOCATABLE, *nvcc.ptx_for(80), "-rdc=true")
    done = simulate(f"--gpu sm_75 --runtime {release} --lazy-error {stage}", program)
    assert done.stdout == NO_IMAGE


def test_relocatable_device_code_is_linked_by_the_driver():
    program = nvcc.program(RELOCATABLE, *nvcc.ptx_for(80), "-rdc=true")
    assert simulate("--gpu sm_89", program).stdout == "42\n"


def test_machine_code_runs_only_from_its_ptx():
    program = nvcc.program(RELOCATABLE, "-arch=sm_80", "-rdc=true")
    assert simulate("--gpu sm_80", program).stdout.startswith("801 ")
    assert simulate("--gpu sm_80 --bundled-ptx", program).stdout == "42\n"


@pytest.mark.parametrize(("options", "status"), [("--gpu none", 100), ("--driver 11.8", 35)])
def test_a_machine_that_cannot_serve_fails_the_first_call(options, status):
    program = nvcc.program(TOUR, *nvcc.ptx_for(80))
    assert simulate(options, program).stdout.startswith(f"{status} ")


def test_cub_scans_reduces_and_sorts():
    program = nvcc.program(PROGRAMS / "cub.cu", *nvcc.ptx_for(80))
    done = simulate("--gpu sm_80", program)
    assert done.stdout == "scan right\nreduce right\nsort right\n", done.stderr


def test_a_graph_is_built_embedded_cloned_and_updated():
    done = simulate("", nvcc.program(PROGRAMS / "graphs.cu", *nvcc.ptx_for(80)))
    assert done.stdout == "102\n121\ncudaErrorGraphExecUpdateFailure 1\n", done.stderr
