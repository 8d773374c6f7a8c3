"""What the demos share: a program that dies alone, runs with gpushim, and is reported on."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEPS = Path(os.environ.get("GPUSHIM_DEPS") or Path.home() / ".cache/gpushim-dev")


def build_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", type=Path)
    return Path(parser.parse_args().build).resolve()


def step(
    title: str,
    command: list[str],
    variables: dict[str, str],
    should_work: bool,
    quiet: bool = False,
) -> str:
    """Prints and returns the command's output. Ends the demo if the outcome is the wrong one.

    With `quiet`, a command that works has its own log on standard error left out.
    """
    print(f"\n$ {title}", flush=True)
    done = subprocess.run(
        command,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if quiet else subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if quiet:
        messages = re.findall(r"gpushim: .*\n(?: {9}.*\n)*", done.stderr)
        done.stdout = ("".join(messages) if done.returncode == 0 else done.stderr) + done.stdout
    as_planned = (done.returncode == 0) == should_work
    print(error_in(done.stdout) if as_planned and not should_work else done.stdout.rstrip())
    if not as_planned:
        sys.exit(f"The demo stops here: that should have {'worked' if should_work else 'failed'}.")
    return done.stdout


def error_in(output: str) -> str:
    """The line that a user would search for, without the traceback or the advice after it."""
    lines = output.splitlines() or [""]
    return next((line for line in reversed(lines) if "CUDA error:" in line), lines[-1])


def show(
    build: Path, command: list[str], title: str, variables: dict[str, str], quiet: bool = False
) -> str:
    """Returns the output of the run with gpushim."""
    libraries = variables.get("LD_LIBRARY_PATH") or os.environ.get("LD_LIBRARY_PATH")
    variables = variables | {
        "LD_LIBRARY_PATH": ":".join(filter(None, [str(build), libraries])),
        "GPUSHIM_TRACE": str(build / "demo-traces"),
    }
    step(title, command, variables, should_work=False, quiet=quiet)
    preloaded = {**variables, "LD_PRELOAD": "libgpushim.so"}
    output = step(
        f"LD_PRELOAD=libgpushim.so {title}", command, preloaded, should_work=True, quiet=quiet
    )
    step("gpushim report", [str(build / "gpushim"), "report"], variables, should_work=True)
    return output
