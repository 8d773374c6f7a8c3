"""Print how long the program of `./demo pytorch` spends in the shim. See sampler.cpp."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

DEPS = Path(os.environ.get("GPUSHIM_DEPS") or Path.home() / ".cache/gpushim-dev")
PROGRAM = Path(__file__).resolve().parents[1] / "demo/complete.py"
WARM_RUNS = 3


def times_of_run(build: Path, folder: Path, launcher: list[str]) -> list[float]:
    """The sampler's three. The cache and the trace are in `folder`."""
    output = folder / "times"
    variables = {name: v for name, v in os.environ.items() if not name.startswith("GPUSHIM_")} | {
        "GPUSHIM_CACHE": str(folder / "cache"),
        "GPUSHIM_TRACE": str(folder / "trace"),
        "GPUSHIM_LIBRARIES": str(build / "sim/cublas-12"),
        "SAMPLER_OUTPUT": str(output),
        "LD_PRELOAD": f"{build}/libgpushim.so:{build}/tools/bench/libsampler.so",
    }
    simulated = [str(build / "simgpu"), "--gpu", "sm_61", "--driver", "13.0", "--libraries", "--"]
    command = [*launcher, *simulated, str(DEPS / "pytorch-pypi/bin/python"), "-B", str(PROGRAM)]
    done = subprocess.run([*command, "cuda"], env=variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    processes = [map(float, line.split()) for line in output.read_text().splitlines()]
    output.unlink()
    return [sum(column) for column in zip(*processes, strict=True)]


def print_row(title: str, runs: list[list[float]]) -> None:
    processor, wall, unknown = map(statistics.median, zip(*runs, strict=True))
    print(f"{title:30}{wall:6.2f}{processor:11.2f}{unknown:14.2f}", flush=True)


def kernel_words(traces: Path) -> str:
    lines = [line for path in traces.iterdir() for line in path.read_text().splitlines()]
    lifts = [one for one in map(json.loads, lines) if one.get("method") == "lift"]
    kernels = sum("kernel" in one for one in lifts)
    return f"{kernels} kernels were lifted, from {len(lifts) - kernels} modules."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    processors = os.sched_getaffinity(0)
    print(f"{'Seconds in the shim':30}  wall  processor  unattributed")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        pinned = ["taskset", "--cpu-list", str(min(processors))]
        print_row("empty cache, one processor", [times_of_run(build, Path(first), pinned)])
        print_row(
            f"empty cache, {len(processors)} processors", [times_of_run(build, Path(second), [])]
        )
        print_row("warm cache", [times_of_run(build, Path(second), []) for _ in range(WARM_RUNS)])
        print(kernel_words(Path(first) / "trace"))


if __name__ == "__main__":
    main()
