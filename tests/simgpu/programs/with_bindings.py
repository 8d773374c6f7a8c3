"""Runs the kernel `answer` of an image with NVIDIA's cuda-bindings."""

import sys

import numpy as np
from cuda.bindings import driver


def ok(result):
    assert result[0] == 0, result
    return result[1] if len(result) > 1 else None


ok(driver.cuInit(0))
ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(0))))
library = ok(driver.cuLibraryLoadFromFile(sys.argv[1].encode(), [], [], 0, [], [], 0))
function = ok(driver.cuKernelGetFunction(ok(driver.cuLibraryGetKernel(library, b"answer"))))
out = ok(driver.cuMemAlloc(4))
ok(driver.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, ((out,), (None,)), 0))
answer = np.zeros(1, np.int32)
ok(driver.cuMemcpyDtoH(answer, out, 4))
print(answer[0])
