// One file of a framework. It may ask about the GPU, have a kernel that sums 1 to 64, or both. The
// host half and the device half each choose the tile size; if they disagree the sum is wrong.
#define JOINED(name, suffix) name##suffix
#define NAMED(name, suffix) JOINED(name, suffix)

extern "C" int NAMED(ask_, ASKER)();

#ifdef ASKS
extern "C" int NAMED(ask_, ASKER)() {
  cudaDeviceProp gpu{};
  cudaGetDeviceProperties(&gpu, 0);
  return gpu.major * 10 + gpu.minor;
}
#endif

#ifdef KERNEL
__host__ __device__ constexpr int tile_for(int sm) { return sm >= 80 ? 16 : 8; }

template <int kCopy>
__global__ void NAMED(tiles_, KERNEL)(int* sum) {
#ifdef __CUDA_ARCH__
  constexpr int kTile = tile_for(__CUDA_ARCH__ / 10);
  for (int i = 1; i <= kTile; ++i) atomicAdd(sum, blockIdx.x * kTile + i + kCopy);
#endif
}

// A framework has more device code than its extensions.
template <int kCopy>
void add_bulk() {
  NAMED(tiles_, KERNEL)<kCopy><<<1, 1>>>(nullptr);
  if constexpr (kCopy > 1) add_bulk<kCopy - 1>();
}

// The sum, or the error below zero.
extern "C" int NAMED(sum_, KERNEL)() {
  const int sm = NAMED(ask_, ASKER)();
#ifdef BULKY
  if (sm == 0) add_bulk<60>();
#endif
  int* sum = nullptr;
  int result = 0;
  cudaMalloc(&sum, sizeof result);
  cudaMemset(sum, 0, sizeof result);
  NAMED(tiles_, KERNEL)<0><<<64 / tile_for(sm), 1>>>(sum);
  cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost);
  const cudaError_t status = cudaGetLastError();
  return status != cudaSuccess ? -status : result;
}
#endif
