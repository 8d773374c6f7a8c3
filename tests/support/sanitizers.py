"""With GPUSHIM_SANITIZER set, programs get the instrumented shim and command."""

import os
import subprocess
from functools import cache
from pathlib import Path

from places import BUILD, GPUSHIM, SHIM

KIND = os.environ.get("GPUSHIM_SANITIZER", "")
RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}
# The programs around the shim are not instrumented, and leak, fork and crash as they please.
SIGNALS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
OPTIONS = {
    "ASAN_OPTIONS": f"verify_asan_link_order=0:detect_leaks=0:{SIGNALS}",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": f"ignore_noninstrumented_modules=1:die_after_fork=0:report_thread_leaks=0:atexit_sleep_ms=0:{SIGNALS}",
}


@cache
def runtime():
    return subprocess.check_output(["cc", f"-print-file-name={RUNTIMES[KIND]}"], text=True).strip()


def instrument(command, variables, folder):
    """Changes `variables`, and returns the command to run."""
    if not KIND:
        return command
    variables |= {name: f"{value}:log_path={folder}/sanitizer" for name, value in OPTIONS.items()}
    # The shim comes first, so that it sees the true callers of dlopen and dlsym.
    if str(SHIM) in variables.get("LD_PRELOAD", ""):
        shim = str(BUILD / f"libgpushim-{KIND}.so")
        variables["LD_PRELOAD"] = f"{variables['LD_PRELOAD'].replace(str(SHIM), shim)} {runtime()}"
    return [BUILD / f"gpushim-{KIND}" if word == GPUSHIM else word for word in command]


def check_reports(folder):
    reports = [path.read_text(errors="replace") for path in Path(folder).glob("sanitizer.*")]
    assert not reports, reports[0]
