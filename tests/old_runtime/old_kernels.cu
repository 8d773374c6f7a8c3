// Device code for the runtimes before CUDA 12. It needs sm_80.

__device__ int bias = 5;

extern "C" __global__ void twice_plus_bias(int* out, int value) { *out = value * 2 + bias; }

// Writes `value` as bf16 rounds it: 259 gives 260.
extern "C" __global__ void through_bf16(int* out, int value) {
  unsigned short rounded = 0;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(static_cast<float>(value)));
  *out = static_cast<int>(__uint_as_float(rounded << 16));
}

extern "C" __global__ void stub_from_sm_90([[maybe_unused]] int* out, int) {
#if __CUDA_ARCH__ < 900
  *out = 1;
#endif
}

extern "C" __global__ void needs_clusters(int* out, int) {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");
#endif
  *out = 1;
}
