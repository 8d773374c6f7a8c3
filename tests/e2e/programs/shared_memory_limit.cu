// Takes as much shared memory as it hears that a block may have.
#include <cstdio>

__global__ void last_word(int* out, int words) {
  extern __shared__ int memory[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) memory[i] = i + 1;
  __syncthreads();
  if (threadIdx.x == 0) *out = memory[words - 1];
}

int main() {
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  int bytes = 0;
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  int* out = nullptr;
  int words = 0;
  cudaMalloc(&out, sizeof(int));
  cudaFuncSetAttribute(last_word, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  last_word<<<1, 64, bytes>>>(out, bytes / 4);
  cudaMemcpy(&words, out, sizeof words, cudaMemcpyDeviceToHost);
  std::printf("%zu %zu %d %d %d\n", gpu.sharedMemPerBlock, gpu.sharedMemPerBlockOptin, bytes,
              4 * words, cudaGetLastError());
}
