"""The GPU suite's checks of packs, rehearsed on simgpu with its runtime in place of NVIDIA's."""

import shutil

import nvcc
import shimmed
from client import PROGRAMS
from packing import EXAMPLES, HOPPER, NVRTC, host_library
from places import SHIM, SOURCE


def test_they_pass_on_the_simulated_gpu(tmp_path):
    packs = shutil.copytree(EXAMPLES, tmp_path / "packs")
    for runtime in ("static", "shared"):
        program = nvcc.program(EXAMPLES / "app.cu", *nvcc.cubin_for(75), runtime=runtime)
        shutil.copy(program, packs / f"app-75-{runtime}")
    shutil.copy(nvcc.compile_to("fatbin", EXAMPLES / "app.cu", *nvcc.ptx_for(86)), packs / "donor")
    shutil.copy(host_library(EXAMPLES / "host" / "fallback.cpp"), packs / "host")
    suite = [
        SOURCE / "tests/gpu" / name for name in ("run", "suite.py", "harness.py", "checks_packs.py")
    ]
    for path in (*suite, PROGRAMS / "cuda_client.py", SHIM):
        shutil.copy(path, tmp_path)
    done = shimmed.run(tmp_path / "run", sim=HOPPER, preload=None, env=NVRTC)
    assert done.out.endswith("16 passed, 0 failed, 0 skipped\n"), done.out
