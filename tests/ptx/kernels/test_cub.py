"""CUB picks its tuning on the host, by the PTX target that the driver reports for a kernel."""

import nvcc
import pytest
import shimmed
from places import SOURCE
from running import lowered_kernels

ALL_RIGHT = "scan right\nreduce right\nsort right\n"


def built_for_sm_90(runtime):
    return nvcc.program(SOURCE / "tests/simgpu/programs/cub.cu", *nvcc.ptx_for(90), runtime=runtime)


def test_cub_runs_untouched_on_the_gpu_that_it_was_built_for():
    done = shimmed.run(built_for_sm_90("static"), sim="--gpu sm_90 --driver 13.0")
    assert (done.out, done.events) == (ALL_RIGHT, []), done.err


@pytest.mark.parametrize(("runtime", "calls"), [("static", "13"), ("shared", "12")])
def test_cub_scans_reduces_and_sorts_once_lowered(old_gpu, runtime, calls):
    options = f"--gpu {old_gpu} --driver 12.9 --runtime {calls}"
    done = shimmed.run(built_for_sm_90(runtime), sim=options)
    assert done.out == ALL_RIGHT, done.err
    lowered = " ".join(lowered_kernels(done.events))
    assert "DeviceScanKernel" in lowered
    assert "DeviceRadixSortOnesweepKernel" in lowered
