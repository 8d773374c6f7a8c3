"""simgpu's libnvidia-ml.so.1."""

import json
import sys
from pathlib import Path

from places import fetched
from simulator import simulate


def test_nvml_sees_hidden_gpus_agrees_with_the_driver_and_refuses_the_rest():
    fetched("nvml")
    program = Path(__file__).parent / "programs/with_nvml.py"
    options = "--gpu sm_60,sm_89 --driver 12.4"
    done = simulate(options, sys.executable, program, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert done.stderr == "simgpu: nvmlDeviceGetPowerUsage is not simulated.\n"
    assert json.loads(done.stdout) == {
        "before init": 1,
        "versions": ["550.00.00", 12040],
        "names": ["Tesla P100 (simulated)", "GeForce RTX 4090 (simulated)"],
        "capabilities": [[6, 0], [8, 9]],
        "beyond": 2,
        "power": [3, 3],
        "visible": 1,
        "same uuid": True,
        "memory": [[16, 0], [24, 4096]],
        "processes": [[], [[True, 4096]]],
    }
