"""Runs Python and C programs on the soak's mock driver, which is quick and reuses its handles."""

import json
import sys
from textwrap import dedent

import cc
import shimmed
from places import BUILD

FOLDER = BUILD / "tools" / "soak"
PRELUDE = """
import ctypes as c, os, resource, signal, sys, threading, time
cuda, P, args = c.CDLL("libcuda.so.1"), c.c_void_p, sys.argv[1:]
def fail(times=1):
    assert all(cuda.cuMemFree_v2(P(8)) == 1 for _ in range(times))
def succeed(times=1):
    assert not any(cuda.cuCtxSynchronize() for _ in range(times))
def load(target=80):
    module = P()
    ptx = b".version 9.0\\n.target sm_%d\\n.address_size 64\\n.visible .entry answer() { ret; }\\n"
    return cuda.cuModuleLoadData(c.byref(module), ptx % target) or cuda.cuModuleUnload(module)
def die():
    os.kill(os.getpid(), signal.SIGKILL)
"""


def command(text, *args):
    return [sys.executable, "-SBc", PRELUDE + dedent(text), *args]


def script(text, *args, status=0, before=(), env=None, **options):
    env = {"LD_LIBRARY_PATH": FOLDER, **(env or {})}
    done = shimmed.run(*before, *command(text, *args), env=env, **options)
    assert done.status == status, done.err[-2000:]
    return done


def program(path, source, *flags):
    headers = "".join(f"#include <{name}.h>\n" for name in ("cuda", "stdio", "stdlib", "unistd"))
    return cc.program(path, headers + source, *cc.linked_to(FOLDER / "libcuda.so.1"), *flags)


def diverted(text):
    """The events among the lines of standard error."""
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def written(events, kind="failure"):
    return sum(event["event"] == kind for event in events)


def counted(events, kind="failure"):
    rows = [row for event in events for row in event.get("dropped", []) if row["event"] == kind]
    if kind == "failure":
        rows += [row for event in events for row in event.get("omitted", [])]
    return sum(row["count"] for row in rows)
