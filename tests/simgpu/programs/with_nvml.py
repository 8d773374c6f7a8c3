"""Prints what NVIDIA's Python binding of NVML finds, beside what the driver says."""

import ctypes
import json
import os

import pynvml as nvml


def status(function, *arguments):
    try:
        function(*arguments)
    except nvml.NVMLError as error:
        return error.value
    return 0


found = {"before init": status(nvml.nvmlDeviceGetCount)}
nvml.nvmlInit()
gpus = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
found["versions"] = [nvml.nvmlSystemGetDriverVersion(), nvml.nvmlSystemGetCudaDriverVersion()]
found["names"] = [nvml.nvmlDeviceGetName(gpu) for gpu in gpus]
found["capabilities"] = [nvml.nvmlDeviceGetCudaComputeCapability(gpu) for gpu in gpus]
found["beyond"] = status(nvml.nvmlDeviceGetHandleByIndex, len(gpus))
found["power"] = [status(nvml.nvmlDeviceGetPowerUsage, gpu) for gpu in gpus]

cuda = ctypes.CDLL("libcuda.so.1")
uuid, address = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
handle = ctypes.byref(ctypes.c_void_p())
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(handle, 0, 0) == 0
assert cuda.cuDeviceGetUuid(uuid, 0) == cuda.cuDeviceGetPCIBusId(address, 16, 0) == 0
assert cuda.cuMemAlloc_v2(handle, ctypes.c_size_t(4096)) == 0
gpu = nvml.nvmlDeviceGetHandleByPciBusId(address.value)
found["visible"] = nvml.nvmlDeviceGetIndex(gpu)
found["same uuid"] = nvml.nvmlDeviceGetUUID(gpu).replace("-", "") == "GPU" + uuid.raw.hex()
found["memory"] = [(m.total >> 30, m.used) for m in map(nvml.nvmlDeviceGetMemoryInfo, gpus)]
found["processes"] = [
    [(p.pid == os.getpid(), p.usedGpuMemory) for p in nvml.nvmlDeviceGetComputeRunningProcesses(g)]
    for g in gpus
]
print(json.dumps(found))
