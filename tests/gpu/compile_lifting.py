"""Makes what checks_lifting.py needs: compile_lifting.py NVCC FOLDER."""

import shutil
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
MACHINE_CODE = "-gencode=arch=compute_75,code=sm_75"
PROGRAMS = {"tiles": TESTS / "e2e/programs/tiles.cu", "cub": TESTS / "simgpu/programs/cub.cu"}
SCRIPTS = (TESTS.parent / "tools/corpus/operator_samples.py", TESTS / "gpu/timed_operators.py")

if __name__ == "__main__":
    nvcc, folder = sys.argv[1], Path(sys.argv[2])
    for name, source in PROGRAMS.items():
        subprocess.run([nvcc, source, MACHINE_CODE, "-o", folder / f"lifted-{name}"], check=True)
    for script in SCRIPTS:
        shutil.copy(script, folder)
    # PyTorch's operator samples import it, and its wheel does not bring it.
    install = [sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target", folder]
    subprocess.run([*install, "expecttest==0.3.0"], check=True)
