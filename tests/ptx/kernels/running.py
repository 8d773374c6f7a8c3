"""Runs a library's kernel in simgpu under the shim, as shipped or on an older GPU."""

import pickle
import struct
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shimmed

SHIPPED = "shipped"
OLD_GPUS = ["sm_60", "sm_70"]
_PROGRAM = Path(__file__).parent / "launch_one.py"


def lowered_kernels(events):
    """The names of the kernels that a trace says were lowered."""
    return {
        event["kernel"]["name"]
        for event in events
        if event["event"] == "repair" and event["method"] == "lower-target" and "kernel" in event
    }


@dataclass(frozen=True)
class Outcome:
    failed_call: str | None
    status: int
    buffers: list
    events: list
    stderr: str


def _parameters(layout, values):
    values = [bytearray(one.tobytes()) if isinstance(one, np.ndarray) else one for one in values]
    parameters = []
    for form in layout.split():
        count = len(struct.unpack(form, bytes(struct.calcsize(form))))
        parameters.append((form, values[:count]))
        del values[:count]
    assert values == [], "more values than the layout takes"
    return parameters


def _dimensions(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


@cache
def _run(gpu, kernel, job):
    with tempfile.TemporaryDirectory() as name:
        folder, library, env = Path(name), kernel.library, {}
        (folder / "job").write_bytes(job)
        if gpu == SHIPPED:
            gpu, image = library.target, (folder / "alone.ptx", "0")
            image[0].write_text(kernel.alone() + "\0")
        else:
            image = (library.path, str(kernel.offset))
            if library.has_old_machine_code:
                env["CUDA_FORCE_PTX_JIT"] = "1"
        command = (sys.executable, "-S", _PROGRAM, *image, folder / "job", folder / "result")
        done = shimmed.run(*command, sim=f"--gpu {gpu} --driver 12.9", env=env)
        assert done.status == 0, done.err
        return Outcome(*pickle.loads((folder / "result").read_bytes()), done.events, done.err)


def attempt(gpu, kernel, grid, block, layout, values, shared=0):
    """One launch. `layout` has a `struct` format for each parameter; an array is a pointer."""
    job = (kernel.name, _dimensions(grid), _dimensions(block), shared, _parameters(layout, values))
    return _run(gpu, kernel, pickle.dumps(job))


def run(gpu, kernel, grid, block, layout, values, shared=0, exact=True):
    """A launch that must succeed. The arrays among `values` get what the kernel left in them.

    Unless `exact` is off, a lowered kernel must also leave the same bits as the shipped one.
    """
    launch = (kernel, grid, block, layout, values, shared)
    outcome = attempt(gpu, *launch)
    assert (outcome.failed_call, outcome.status) == (None, 0), outcome.stderr
    if gpu == SHIPPED:
        assert outcome.events == []
    else:
        assert lowered_kernels(outcome.events) == {kernel.name}
        if exact:
            same = outcome.buffers == attempt(SHIPPED, *launch).buffers
            assert same, "the lowered kernel's bits differ from the shipped kernel's"
    arrays = [one for one in values if isinstance(one, np.ndarray)]
    for array, buffer in zip(arrays, outcome.buffers, strict=True):
        array[...] = np.frombuffer(buffer, array.dtype).reshape(array.shape)
