"""Compiles the GPU suite's programs: compile_repairs.py NVCC FOLDER."""

import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
E2E, SIMGPU = TESTS / "e2e" / "programs", TESTS / "simgpu" / "programs"
# Uncompressed, so that `run` can find the PTX and make it newer than whichever driver it meets.
PTX_75 = ["-gencode=arch=compute_75,code=compute_75", "--no-compress"]
PROGRAMS = {
    "tiles": ([E2E / "tiles.cu"], PTX_75),
    "mistakes": ([E2E / "mistakes.cu"], PTX_75),
    "cub": ([SIMGPU / "cub.cu"], PTX_75),
    "rdc": ([SIMGPU / "caller.cu", SIMGPU / "callee.cu"], ["-rdc=true", *PTX_75]),
    "only-sm_75": ([E2E / "mistakes.cu"], ["-gencode=arch=compute_75,code=sm_75"]),
}
RUNTIMES = ("static", "shared")

if __name__ == "__main__":
    nvcc, folder = sys.argv[1], Path(sys.argv[2])
    for name, (sources, flags) in PROGRAMS.items():
        for runtime in RUNTIMES:
            output = folder / f"{name}-{runtime}"
            subprocess.run([nvcc, *sources, *flags, f"-cudart={runtime}", "-o", output], check=True)
