"""What the GPU suite's checks run programs with."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


class Skipped(Exception):
    pass


def run(*command, shim=True, **variables):
    """The output and the unexpected events."""
    with tempfile.TemporaryDirectory() as scratch:
        path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("LD_LIBRARY_PATH")]))
        env = {
            **os.environ,
            "LD_LIBRARY_PATH": path,
            "GPUSHIM_TRACE": scratch,
            "GPUSHIM_CACHE": "off",
            **variables,
        }
        if shim:
            env["LD_PRELOAD"] = "libgpushim.so"
        done = subprocess.run(
            [str(word) for word in command], env=env, capture_output=True, text=True
        )
        lines = [
            line
            for trace in Path(scratch).glob("*.jsonl")
            for line in trace.read_text().splitlines()
        ]
    events = [
        e for e in map(json.loads, lines) if e["event"] != "process" and not e.get("expected")
    ]
    return done.stdout.strip() or done.stderr.strip(), events


def client(script, *arguments, **options):
    return run(sys.executable, "-B", HERE / "cuda_client.py", script, *arguments, **options)


def expect(found, wanted):
    assert found == wanted, f"got {found!r}, not {wanted!r}"


def values(events, field):
    return {event[field] for event in events if field in event}
