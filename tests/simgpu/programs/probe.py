"""Drives libcuda.so.1 through ctypes: probe.py ACTION ARGUMENT... prints its findings as JSON."""

import ctypes
import json
import mmap
import random
import sys
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
ERROR_LOG_OPTIONS = (c_int * 2)(5, 6)
NUM_REGS, BINARY_VERSION = 4, 6


def enter(device=0):
    assert cuda.cuInit(0) == 0
    assert cuda.cuCtxCreate_v2(byref(c_void_p()), 0, device) == 0


def guarded(data):
    """A pointer to `data` that has an unreadable page right behind it."""
    size = -(-len(data) // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, size + mmap.PAGESIZE)
    pages[size - len(data) : size] = data
    image = (ctypes.c_char * len(data)).from_buffer(pages, size - len(data))
    guard = c_void_p(ctypes.addressof(image) + len(data))
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    return image


def launch(function):
    """The launch's status, and what the kernel wrote."""
    out = c_void_p()
    assert cuda.cuMemAllocManaged(byref(out), c_size_t(4), 1) == 0
    arguments = (c_void_p * 1)(ctypes.addressof(out))
    status = cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    return status, c_int.from_address(out.value).value if status == 0 else None


def module(path, device="0"):
    """Loads an image as a module and launches its kernel `answer`."""
    enter(int(device))
    handle, function, binary, size = c_void_p(), c_void_p(), c_int(), c_size_t()
    log = ctypes.create_string_buffer(1000)
    values = (c_void_p * 2)(ctypes.addressof(log), len(log))
    image = guarded(Path(path).read_bytes() + b"\0")
    status = cuda.cuModuleLoadDataEx(byref(handle), image, 2, ERROR_LOG_OPTIONS, values)
    if status != 0:
        return {"load": status, "log": log.value.decode()}
    assert cuda.cuModuleGetFunction(byref(function), handle, b"answer") == 0
    cuda.cuFuncGetAttribute(byref(binary), BINARY_VERSION, function)
    cuda.cuFuncGetParamInfo(function, c_size_t(0), byref(c_size_t()), byref(size))
    status, answer = launch(function)
    found = {"binary": binary.value, "parameter": size.value}
    return {"load": 0, "launch": status, "answer": answer, **found}


def answers(*paths):
    """What each module's kernel wrote, as unsigned, or else all that was found."""
    found = map(module, paths)
    return [one if one.get("answer") is None else one["answer"] % 2**32 for one in found]


def registers(path):
    enter()
    handle, function, count = c_void_p(), c_void_p(), c_int()
    assert cuda.cuModuleLoad(byref(handle), path.encode()) == 0
    assert cuda.cuModuleGetFunction(byref(function), handle, b"answer") == 0
    assert cuda.cuFuncGetAttribute(byref(count), NUM_REGS, function) == 0
    return count.value


def library(path):
    """The statuses of load, get-kernel, get-function and launch, up to the first failure."""
    enter()
    handle, kernel, function = c_void_p(), c_void_p(), c_void_p()
    image = Path(path).read_bytes()
    statuses = []
    for step in (
        lambda: cuda.cuLibraryLoadData(byref(handle), image, None, None, 0, None, None, 0),
        lambda: cuda.cuLibraryGetKernel(byref(kernel), handle, b"answer"),
        lambda: cuda.cuKernelGetFunction(byref(function), kernel),
        lambda: launch(function)[0],
    ):
        statuses.append(step())
        if statuses[-1] != 0:
            break
    return statuses


def damage(path):
    """The statuses of loading an image cut short, and with bytes overwritten."""
    enter()
    data = Path(path).read_bytes()

    def load(image):
        return cuda.cuModuleLoadData(byref(c_void_p()), guarded(image))

    def overwritten(seed):
        chance = random.Random(seed)
        start = chance.randrange(chance.choice([128, len(data)]))
        return data[:start] + chance.choice([b"\xff" * 4, b"\0" * 4, b"\x7f"]) + data[start + 4 :]

    return {
        "truncated": sorted({load(data[:size]) for size in range(1, len(data), 37)}),
        "overwritten": sorted({load(overwritten(seed)) for seed in range(400)}),
    }


def devices():
    status, count, names = cuda.cuInit(0), c_int(), []
    cuda.cuDeviceGetCount(byref(count))
    for device in range(count.value):
        name = ctypes.create_string_buffer(100)
        cuda.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return names or status


def call(*names):
    """The statuses of functions called with zeros."""
    return [getattr(cuda, name)(0, 0, 0) for name in names]


def look_up():
    """For each [name, version, flags] on standard input, the exports that have its address."""
    request = json.load(sys.stdin)
    exports = {}
    for name in request["exports"]:
        if hasattr(cuda, name):
            exports.setdefault(ctypes.cast(getattr(cuda, name), c_void_p).value, []).append(name)
    answers = []
    for name, version, flags in request["queries"]:
        address, why = c_void_p(), c_int()
        status = cuda.cuGetProcAddress_v2(
            name.encode(), byref(address), version, ctypes.c_uint64(flags), byref(why)
        )
        answers.append([status, why.value, exports.get(address.value, [])])
    return answers


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
