// Linked to the runtime of CUDA 11.8, so it uses only calls that have not changed since.
#include <cstdio>

__device__ int bias;

__global__ void add_bias(int* out) { *out = 40 + bias; }

int main() {
  int* out = nullptr;
  int value = 2;
  cudaFuncAttributes attributes{};
  cudaMalloc(&out, sizeof value);
  cudaMemcpyToSymbol(bias, &value, sizeof value);
  cudaFuncGetAttributes(&attributes, add_bias);
  add_bias<<<1, 1>>>(out);
  cudaMemcpy(&value, out, sizeof value, cudaMemcpyDeviceToHost);
  std::printf("status %d, value %d, PTX %d\n", cudaGetLastError(), value, attributes.ptxVersion);
}
