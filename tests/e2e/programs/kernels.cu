// Device code for the driver-API clients. Each kernel's result can be worked out by hand.
#include <cuda_bf16.h>

__device__ int bias = 5;
__device__ int unused_by_kernels = 77;

// Writes value * 2 + bias.
extern "C" __global__ void twice_plus_bias(int* out, int value) { *out = value * 2 + bias; }

extern "C" __global__ void raise_bias(int*, int value) { bias += value; }

// Writes `value` as bf16 rounds it: 259 gives 260.
extern "C" __global__ void through_bf16(int* out, int value) {
  *out = static_cast<int>(__bfloat162float(__float2bfloat16(static_cast<float>(value))));
}

extern "C" __global__ void architecture(int* out, int) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}

extern "C" __global__ void stub_from_sm_90([[maybe_unused]] int* out, [[maybe_unused]] int value) {
#if __CUDA_ARCH__ < 900
  *out = value;
#endif
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void needs_clusters(int* out, int) {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");
  *out = 1;
}

extern "C" __global__ void overlaps(int* out, int value) {
  asm volatile("griddepcontrol.wait;");
  *out = value;
}
#endif

struct Pair {
  short low;
  short high;
};

__global__ void typed(float* out, float factor, int offset, unsigned count, double wide,
                      Pair pair) {
  *out = factor * offset + count + wide + pair.low + pair.high;
}
