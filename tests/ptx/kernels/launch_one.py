"""Loads an image and launches one kernel of it, with the calls that CUDA 12's runtime makes.

launch_one.py FILE OFFSET JOB RESULT. The image is at OFFSET in FILE. JOB is a pickle of the name,
grid, block, shared bytes and parameters. A parameter is a `struct` format and its values, in which
a bytearray stands for a pointer to those bytes. RESULT gets the first call that failed, its status,
and the bytearrays as the kernel left them.
"""

import ctypes
import mmap
import pickle
import struct
import sys
from ctypes import byref, c_char, c_size_t, c_void_p

BINARY_IS_PRESERVED = 1
cuda = ctypes.CDLL("libcuda.so.1")


class CallFailed(Exception):
    pass


def call(name, *arguments):
    if status := getattr(cuda, name)(*arguments):
        raise CallFailed(name, status)


def made_by(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def view(buffer):
    return (c_char * len(buffer)).from_buffer(buffer)


def launch(image, name, grid, block, shared, parameters):
    call("cuInit", 0)
    call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
    option = byref(ctypes.c_int(BINARY_IS_PRESERVED))
    library = made_by("cuLibraryLoadData", image, None, None, 0, option, byref(c_void_p(1)), 1)
    kernel = made_by("cuModuleGetFunction", made_by("cuLibraryGetModule", library), name.encode())
    buffers = []

    def on_device(value):
        if not isinstance(value, bytearray):
            return value
        # Whole words, since a lowered 16-bit atomic takes its word and simgpu checks every byte.
        pointer = made_by("cuMemAlloc_v2", c_size_t((len(value) + 3) // 4 * 4))
        call("cuMemcpyHtoD_v2", pointer, view(value), c_size_t(len(value)))
        buffers.append((value, pointer))
        return pointer.value

    packed = [struct.pack(form, *map(on_device, values)) for form, values in parameters]
    for index, parameter in enumerate(packed):
        size = c_size_t()
        call("cuFuncGetParamInfo", kernel, c_size_t(index), byref(c_size_t()), byref(size))
        assert size.value == len(parameter), f"parameter {index} has {size.value} bytes"
    pointers = (ctypes.c_char_p * len(packed))(*packed)
    call("cuLaunchKernel", kernel, *grid, *block, shared, None, pointers, None)
    call("cuCtxSynchronize")
    for value, pointer in buffers:
        call("cuMemcpyDtoH_v2", view(value), pointer, c_size_t(len(value)))
    return [value for value, _ in buffers]


def main(path, offset, job_path, result_path):
    with open(path, "rb") as file, open(job_path, "rb") as job, open(result_path, "wb") as result:
        # The driver may read a preserved image until the process ends, so it is never unmapped.
        main.mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        image = byref(c_char.from_buffer(main.mapped, int(offset)))
        try:
            pickle.dump((None, 0, launch(image, *pickle.load(job))), result)
        except CallFailed as failure:
            pickle.dump((*failure.args, []), result)


if __name__ == "__main__":
    main(*sys.argv[1:])
