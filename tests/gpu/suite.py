"""Checks gpushim on this machine's first GPU. It needs only its own folder and Python 3.

Each checks_TOPIC.py beside this file has a checks() that yields functools.partial objects. A check
passes by returning, with a note if it has one. A compile_TOPIC.py makes the files that it needs.
"""

import importlib
import re
import sys

from harness import HERE, Skipped, client


def checks():
    for path in sorted(HERE.glob("checks_*.py")):
        for check in importlib.import_module(path.stem).checks():
            words = (path.stem.removeprefix("checks_"), check.func.__name__, *check.args)
            yield " ".join(map(str, words)), check


def main():
    script = "name = c.create_string_buffer(99); call('cuDeviceGetName', name, 99, 0); print(name.value.decode(), capability())"
    gpu = client(script, shim=False)[0]
    if not gpu[-1:].isdigit() or gpu.startswith("failed"):
        sys.exit(f"There is no GPU to test on: {gpu.splitlines()[-1]}")
    print("GPU and compute capability:", gpu)
    counts = dict.fromkeys(("passed", "failed", "skipped"), 0)
    for name, check in checks():
        if len(sys.argv) > 1 and not re.search(sys.argv[1], name):
            continue
        try:
            outcome, note = "passed", check()
        except Skipped as reason:
            outcome, note = "skipped", reason
        except AssertionError as error:
            outcome, note = "failed", error
        counts[outcome] += 1
        print(f"{outcome:8}{name}{f': {note}' if note else ''}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
