// With callee.cu, a program of relocatable device code.

#include "check.cuh"

extern __device__ int base;
__device__ int add_base(int value);

__global__ void call(int* out) { *out = add_base(base); }

int main() {
  int* out = nullptr;
  check(cudaMallocManaged(&out, sizeof(int)));
  call<<<1, 1>>>(out);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  std::printf("%d\n", *out);
}
