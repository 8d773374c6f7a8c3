"""Compiles what checks_older.py needs: compile_older.py NVCC FOLDER."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

E2E = Path(__file__).resolve().parents[1] / "e2e" / "programs"
CUBINS = {
    "kept-75": ["-gencode=arch=compute_75,code=sm_75", "-lineinfo"],
    "sibling-89": ["-gencode=arch=compute_89,code=sm_89"],
}
OLD_RUNTIME = "libcudart.so.11.0"

if __name__ == "__main__":
    nvcc, folder = sys.argv[1], Path(sys.argv[2])
    deps = Path(os.environ.get("GPUSHIM_DEPS", Path.home() / ".cache" / "gpushim-dev"))
    for name, flags in CUBINS.items():
        output = folder / f"{name}.cubin"
        subprocess.run([nvcc, "-cubin", E2E / "kernels.cu", *flags, "-o", output], check=True)
    if (nvdisasm := deps / "binutils" / "bin" / "nvdisasm").exists():
        shutil.copy(nvdisasm, folder)
    # The launch stubs of nvcc 13 call functions that older runtimes lack.
    nvcc = deps / "nvcc-12.9" / "bin" / "nvcc"
    if nvcc.exists() and (runtime := deps / "cuda-11.8" / "lib" / OLD_RUNTIME).exists():
        shutil.copy(runtime, folder)
        flags = [
            "-gencode=arch=compute_75,code=compute_75",
            "--no-compress",
            "-allow-unsupported-compiler",
        ]
        linking = ["-cudart=none", "-cudadevrt=none", f"-L{folder}", f"-l:{OLD_RUNTIME}"]
        source = Path(__file__).with_name("old_runtime.cu")
        subprocess.run([nvcc, source, *flags, *linking, "-o", folder / "old-runtime"], check=True)
