"""Run infer.py without gpushim and with it: on simgpu, and then on a real GPU if there is one."""

import ctypes
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from steps import HERE, build_folder, show

INFER = [sys.executable, str(HERE / "infer.py")]


def has_real_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def main() -> None:
    build = build_folder(__doc__)
    nvrtc = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13" / "lib"
    libraries = [str(nvrtc), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "DEV": "CUDA",
            "XDG_CACHE_HOME": scratch,
            "LD_LIBRARY_PATH": ":".join(libraries),
        }
        print("\nThe GPU here is SIMULATED, on the CPU: an A100 with a CUDA 12.4 driver.")
        print("tinygrad compiles its kernels with NVRTC 13, whose PTX that driver does not read.")
        simulated = [str(build / "simgpu"), "--gpu", "sm_80", "--driver", "12.4", "--", *INFER]
        show(build, simulated, "python infer.py", variables)
        if has_real_gpu():
            print("\nNow on this machine's own GPU, with PTX that is newer than its driver.")
            show(build, [sys.executable, str(HERE / "too_new.py")], "python too_new.py", variables)


if __name__ == "__main__":
    main()
