"""Makes the example packs and their program: compile_packs.py NVCC FOLDER."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "packs"
RUNTIMES = ("static", "shared")
# Every GPU lacks one of the two.
MACHINE_CODE = {sm: f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (75, 80)}
PTX = "-gencode=arch=compute_75,code=compute_75"

if __name__ == "__main__":
    nvcc, folder = Path(sys.argv[1]), Path(sys.argv[2])
    packs = shutil.copytree(EXAMPLES, folder / "packs", dirs_exist_ok=True)

    def make(output, *command):
        subprocess.run([*command, "-o", packs / output], check=True)

    for sm, flag in MACHINE_CODE.items():
        for runtime in RUNTIMES:
            make(f"app-{sm}-{runtime}", nvcc, packs / "app.cu", flag, f"-cudart={runtime}")
    make("donor/app.fatbin", nvcc, "-fatbin", packs / "app.cu", PTX)
    # An empty library of the driver's name makes the fallback need the real one.
    make("stub.so", "cc", "-shared", "-Wl,-soname,libcuda.so.1", "-xc", "/dev/null")
    headers = f"-I{ROOT}/include", f"-I{nvcc.parents[1]}/include"
    source, driver = packs / "host" / "fallback.cpp", ("-Wl,--no-as-needed", packs / "stub.so")
    flags = "-std=c++17", "-shared", "-fPIC", "-static-libstdc++"
    make("host/libfallback.so", "c++", *flags, *headers, source, *driver)
    (packs / "stub.so").unlink()
