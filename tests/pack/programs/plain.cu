// Kernels of (int* out, int value), with no variables.
extern "C" __global__ void triple(int* out, int value) { *out = 3 * value; }

extern "C" __global__ void negate(int* out, int value) { *out = -value; }

extern "C" __global__ void architecture(int* out, int) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}

#if __CUDA_ARCH__ >= 800
#include <cuda_bf16.h>
extern "C" __global__ void cast_f32_bf16(int* out, int value) {
  *out = static_cast<int>(__bfloat162float(__float2bfloat16(static_cast<float>(value))));
}
#endif

namespace {
template <int kAmount>
__global__ void add(int* out, int value) {
  *out = value + kAmount;
}
}  // namespace

// As CUB's are named.
namespace cub {
inline namespace CUB_300001_SM_750_800 {
template <int>
__global__ void Tuned(int* out, int) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}
}  // namespace CUB_300001_SM_750_800
}  // namespace cub

#ifndef __CUDACC_RTC__
void* kept[] = {reinterpret_cast<void*>(add<5>), reinterpret_cast<void*>(cub::Tuned<1>),
                reinterpret_cast<void*>(cub::Tuned<2>)};
#endif
