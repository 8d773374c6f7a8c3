"""Added to cuda_client.py's names: a real runtime before CUDA 12, and the loads that it would make.

Such a runtime stops at its request for the driver's private table, which simgpu lacks. The loads
that would follow are made here, past the shim as that table's are.
"""

import ctypes as c
import struct
from pathlib import Path

from cuda_client import P, cuda, get
from machine_code import sections

libc = c.CDLL(None)
libc.dlopen.restype = libc.dlsym.restype = P


class Library:
    def __init__(self, path):
        self.handle = P(libc.dlopen(path.encode(), 1))  # lazily: some of its imports are missing
        assert self.handle, path
        base = c.cast(self.handle, c.POINTER(c.c_size_t))[0]
        table = sections(Path(path).read_bytes())
        _, address, _, size = table[".nvFatBinSegment"]
        self.wrappers = range(base + address, base + address + size, 24)
        self.at_first = self.pointers()

    def call(self, name, *arguments):
        function = c.CFUNCTYPE(c.c_int, *[c.c_int64] * len(arguments))
        return function(libc.dlsym(self.handle, name.encode()))(*arguments)

    def pointers(self):
        return [c.c_size_t.from_address(wrapper + 8).value for wrapper in self.wrappers]

    def replaced(self):
        pairs = zip(self.wrappers, self.pointers(), self.at_first, strict=True)
        return [wrapper for wrapper, now, before in pairs if now != before]


def fatbin_of(wrapper):
    address = c.c_size_t.from_address(wrapper + 8).value
    return c.string_at(address, 16 + struct.unpack("8xQ", c.string_at(address, 16))[0])


def load_unseen(wrapper):
    """dladdr gives the driver's own address for a wrapper of the shim's."""
    info, module = (P * 4)(), P()
    libc.dladdr(cuda.cuModuleLoadFatBinary, info)
    status = c.CFUNCTYPE(c.c_int, P, P)(info[3])(c.byref(module), wrapper)
    assert status == 0, status
    return module


def function(module, name):
    return get("cuModuleGetFunction", module, name.encode())
