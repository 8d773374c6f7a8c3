"""Run infer.py without gpushim and with it: on simgpu, and then on a real GPU if there is one."""

import argparse
import ctypes
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
INFER = [sys.executable, str(HERE / "infer.py")]


def step(title: str, command: list[str], variables: dict[str, str], should_work: bool) -> None:
    print(f"\n$ {title}", flush=True)
    done = subprocess.run(
        command,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    as_planned = (done.returncode == 0) == should_work
    print(done.stdout.splitlines()[-1] if as_planned and not should_work else done.stdout.rstrip())
    if not as_planned:
        sys.exit(f"The demo stops here: that should have {'worked' if should_work else 'failed'}.")


def has_real_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def show(build: Path, command: list[str], title: str, variables: dict[str, str]) -> None:
    step(title, command, variables, should_work=False)
    preloaded = {**variables, "LD_PRELOAD": "libgpushim.so"}
    step(f"LD_PRELOAD=libgpushim.so {title}", command, preloaded, should_work=True)
    step("gpushim report", [str(build / "gpushim"), "report"], variables, should_work=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    nvrtc = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13" / "lib"
    libraries = [str(build), str(nvrtc), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "DEV": "CUDA",
            "XDG_CACHE_HOME": scratch,
            "LD_LIBRARY_PATH": ":".join(libraries),
            "GPUSHIM_TRACE": str(build / "demo-traces"),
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
