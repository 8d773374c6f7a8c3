"""Kernels in numba-cuda. It prints the name of each check, and whether NumPy agrees."""

import math

import numpy as np
from numba import cuda, float32

TILE = 8


@cuda.jit
def tiled_product(a, b, out):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    row, column = cuda.grid(2)
    i, j = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for first in range(0, a.shape[1], TILE):
        tile_a[i, j] = a[row, first + j]
        tile_b[i, j] = b[first + i, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[i, k] * tile_b[k, j]
        cuda.syncthreads()
    out[row, column] = total


@cuda.jit
def histogram(values, counts):
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(counts, values[i], 1)


@cuda.jit
def sine(values):
    i = cuda.grid(1)
    if i < values.size:
        values[i] = math.sin(values[i])


# The second module comes from NVRTC, and nvJitLink joins the two.
TRIPLE = 'extern "C" __device__ int triple(int* out, int x) { *out = 3 * x; return 0; }'
triple = cuda.declare_device("triple", "int32(int32)", link=cuda.CUSource(TRIPLE))


def call_triple(values):
    values[cuda.threadIdx.x] = triple(values[cuda.threadIdx.x])


random = np.random.RandomState(1)
print("capability", *cuda.get_current_device().compute_capability)

a, b = random.randint(-9, 9, (2, 16, 16)).astype(np.float32)
out = cuda.device_array_like(a)
tiled_product[(2, 2), (TILE, TILE)](cuda.to_device(a), cuda.to_device(b), out)
print("product", np.array_equal(out.copy_to_host(), a @ b))

values, stream, done = random.randint(0, 10, 300), cuda.stream(), cuda.event()
counts = cuda.to_device(np.zeros(10, np.int32), stream)
histogram[3, 128, stream](cuda.to_device(values, stream), counts)
done.record(stream)
done.synchronize()
print("histogram", np.array_equal(counts.copy_to_host(), np.bincount(values)))

angles = cuda.managed_array(100)
angles[:] = np.arange(100)
sine.forall(100)(angles)
cuda.synchronize()
print("sine", np.allclose(angles, np.sin(np.arange(100)), rtol=0, atol=1e-15))

# An array on the host goes to the GPU and back through the device's memory pool.
angles = np.arange(4.0)
sine[1, 4](angles)
print("host array", np.allclose(angles, np.sin(np.arange(4))))

for lto in False, True:
    values = cuda.to_device(np.arange(4, dtype=np.int32))
    cuda.jit(lto=lto)(call_triple)[1, 4](values)
    print("linked with LTO" if lto else "linked", values.copy_to_host().tolist() == [0, 3, 6, 9])
