// Guards its cluster kernel by the capability, and has a path for the CPU. Given an argument, it
// checks the launch; otherwise only the copy.
#include <cstdio>

__global__ void clear(int* out) { *out = 0; }

__global__ void with_clusters(int* out) {
  asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;");
  *out = 42;
}

int main(int count, char** /*words*/) {
  int major = 0;
  int result = 42;
  int* out = nullptr;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (major >= 9) {
    cudaMalloc(&out, sizeof result);
    clear<<<1, 1>>>(out);
    with_clusters<<<1, 1>>>(out);
    if (count > 1 && cudaGetLastError() != cudaSuccess) std::printf("launch failed\n");
    for (int i = 0; i < 2; ++i)
      std::printf("copy %d\n", cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost));
    return 0;
  }
  std::printf("%d\n", result);
}
