"""Print what the shim adds to a successful call, and to the start of a process."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

REPEATS = 5
STARTS = 1500
# The benchmark has two calls repaired, to time healthy ones after them.
REPAIRING = {"GPUSHIM_REPAIR": "all", "GPUSHIM_TRACE": "off", "GPUSHIM_LOG": "quiet"}


def call_times(build: Path, threads: int, variables: dict[str, str]) -> dict[str, float]:
    command = [str(build / "tools" / "bench" / "bench_calls"), str(threads)]
    lines = subprocess.check_output(command, env={**variables, **REPAIRING}, text=True).splitlines()
    return {way: float(nanoseconds) for way, nanoseconds in (line.split("\t") for line in lines)}


def start_time(variables: dict[str, str]) -> float:
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/bin/true", ["true"], variables), 0)
    return (time.perf_counter() - start) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    settings: list[dict[str, str]] = [{}, {"LD_PRELOAD": str(build / "libgpushim.so")}]

    print(f"{'A call, in ns':34} threads  alone  shim  added")
    for threads in (1, 2):
        runs = [[call_times(build, threads, one) for one in settings] for _ in range(REPEATS)]
        for way in runs[0][0]:
            alone, shim = (min(run[i][way] for run in runs) for i in (0, 1))
            print(f"{way:34} {threads:7} {alone:6.1f} {shim:5.1f} {shim - alone:6.1f}")

    starts = [[start_time(one) for one in settings] for _ in range(STARTS)]
    alone, shim = (statistics.median(pair[i] for pair in starts) for i in (0, 1))
    print(f"/bin/true, in ms: alone {alone:.2f}, shim {shim:.2f}, added {shim - alone:.2f}")


if __name__ == "__main__":
    main()
