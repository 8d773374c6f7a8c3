"""CUB picks its tuning on the host, by the PTX target that the driver reports for a kernel."""

import nvcc
import pytest
from places import SOURCE
from running import lowered_kernels, under_shim

ALL_RIGHT = "scan right\nreduce right\nsort right\n"


def built_for_sm_90(runtime):
    return nvcc.program(SOURCE / "tests/simgpu/programs/cub.cu", *nvcc.ptx_for(90), runtime=runtime)


def test_cub_runs_untouched_on_the_gpu_that_it_was_built_for():
    done, events = under_shim("--gpu sm_90 --driver 13.0", built_for_sm_90("static"))
    assert (done.stdout, events) == (ALL_RIGHT, []), done.stderr


@pytest.mark.parametrize(("runtime", "calls"), [("static", "13"), ("shared", "12")])
def test_cub_scans_reduces_and_sorts_once_lowered(old_gpu, runtime, calls):
    options = f"--gpu {old_gpu} --driver 12.9 --runtime {calls}"
    done, events = under_shim(options, built_for_sm_90(runtime))
    assert done.stdout == ALL_RIGHT, done.stderr
    lowered = " ".join(lowered_kernels(events))
    assert "DeviceScanKernel" in lowered
    assert "DeviceRadixSortOnesweepKernel" in lowered
