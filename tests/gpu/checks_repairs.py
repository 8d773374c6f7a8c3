"""Diagnosis, and the repairs that start from PTX."""

import importlib.util
import os
import re
import struct
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import HERE, Skipped, expect, run, values

RUNTIMES = ("static", "shared")
TORCH = """
import torch
torch.manual_seed(0)
x = torch.randn(64, 64, device="cuda")
print(x.bfloat16().softmax(1).float().sum().item(), (x @ x).sort().values[0, 0].item())
"""


def with_newer_ptx(path, folder):
    """A copy whose fat binaries claim PTX 9.9, in their text and in their entries' headers."""
    data = bytearray(re.sub(rb"\.version \d\.\d\b", b".version 9.9", path.read_bytes()))
    for start in (
        found.start() for found in re.finditer(b"\x50\xed\x55\xba\x01\x00\x10\x00", data)
    ):
        at, end = start + 16, start + 16 + struct.unpack_from("Q", data, start + 8)[0]
        while at < end <= len(data):
            kind, _, header, size = struct.unpack_from("HHIQ", data, at)
            if kind == 1:
                struct.pack_into("HH", data, at + 24, 9, 9)
            at += max(header + size, 1)
    copy = Path(folder) / path.name
    copy.write_bytes(data)
    copy.chmod(0o700)
    return copy


def needs_runtime(runtime):
    if run(HERE / f"mistakes-{runtime}", "none", shim=False)[0].startswith("35 "):
        raise Skipped("the driver is older than the toolkit that built this suite")


def healthy(runtime):
    needs_runtime(runtime)
    expect(run(HERE / f"mistakes-{runtime}", "none", GPUSHIM_REPAIR="safe")[0], "0 0 0")
    if run(HERE / f"mistakes-{runtime}", "none", shim=False)[0] != "0 0 0":
        raise Skipped("this program needs a repair here")
    expect(run(HERE / f"mistakes-{runtime}", "none")[1], [])


def too_new(name, runtime, loading):
    needs_runtime(runtime)
    program = HERE / f"{name}-{runtime}"
    wanted = run(program)[0]
    with tempfile.TemporaryDirectory() as folder:
        newer = with_newer_ptx(program, folder)
        assert run(newer, shim=False, CUDA_MODULE_LOADING=loading)[0] != wanted, (
            "it ran without the shim"
        )
        output, events = run(newer, CUDA_MODULE_LOADING=loading)
    expect((output, values(events, "method")), (wanted, {"lower-version"}))
    return f"first seen at {events[0]['api']}" + (", inferred" if events[0].get("inferred") else "")


def lowered(name, runtime, target):
    needs_runtime(runtime)
    program = HERE / f"{name}-{runtime}"
    output, events = run(program, GPUSHIM_PRETEND=f"sm_{target}")
    expect(output, "told 75, sum 2080" if name == "tiles" else run(program)[0])
    assert "lower-target" in values(events, "method")


def explained(name, runtime, mistake, cause):
    needs_runtime(runtime)
    alone = run(HERE / f"{name}-{runtime}", mistake, shim=False)[0]
    if alone == "0 0 0":
        raise Skipped("this GPU runs that code")
    output, events = run(HERE / f"{name}-{runtime}", mistake, GPUSHIM_SKIP="method=lift")
    expect((output, values(events, "cause")), (alone, {cause}))


def demo():
    expect(run(sys.executable, HERE / "too_new.py")[0], "the kernel wrote 42")


def pytorch():
    if importlib.util.find_spec("torch") is None:
        raise Skipped("PyTorch is not installed")
    alone = run(sys.executable, "-c", TORCH, shim=False)[0]
    if "Error" in alone:
        raise Skipped(f"PyTorch does not run here: {alone.splitlines()[-1]}")
    expect(run(sys.executable, "-c", TORCH), (alone, []))


def selftest():
    """All that needs only a driver is the command's."""
    command = [HERE / "gpushim", "selftest", "--all"]
    settings = {"GPUSHIM_LIBRARIES": f"{HERE}:{os.environ.get('GPUSHIM_LIBRARIES', '')}"}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return "\n" + done.stdout


def checks():
    for runtime in RUNTIMES:
        yield partial(healthy, runtime)
        for name in ("tiles", "cub", "rdc"):
            yield from (partial(too_new, name, runtime, loading) for loading in ("LAZY", "EAGER"))
            yield partial(lowered, name, runtime, 60)
        yield partial(explained, "mistakes", runtime, "block", "invalid-launch")
        yield partial(explained, "only-sm_75", runtime, "none", "no-code-for-gpu")
    yield from map(partial, (demo, pytorch, selftest))
