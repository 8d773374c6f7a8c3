// Sums 1 to 64. As in llama.cpp, the host half and the device half each choose the tile size, one
// by the GPU's capability and one by __CUDA_ARCH__. If they disagree the sum is wrong, with no
// error.
#include <cstdio>

constexpr int kCount = 64;

__host__ __device__ constexpr int tile_for(int sm) { return sm >= 80 ? 16 : 8; }

__global__ void sum_tiles(int* sum) {
#ifdef __CUDA_ARCH__
  constexpr int kTile = tile_for(__CUDA_ARCH__ / 10);
  for (int i = 1; i <= kTile; ++i) atomicAdd(sum, blockIdx.x * kTile + i);
#endif
}

extern "C" int run_tiles() {
  cudaDeviceProp gpu{};
  int major = 0;
  int* sum = nullptr;
  int result = 0;
  cudaGetDeviceProperties(&gpu, 0);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  const int sm = gpu.major * 10 + gpu.minor;
  cudaMalloc(&sum, sizeof result);
  cudaMemset(sum, 0, sizeof result);
  sum_tiles<<<kCount / tile_for(sm), 1>>>(sum);
  cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess || major != gpu.major) {
    std::printf("failed %d\n", status);
    return 1;
  }
  std::printf("told %d, sum %d\n", sm, result);
  return 0;
}

#ifndef AS_LIBRARY
int main() { return run_tiles(); }
#endif
