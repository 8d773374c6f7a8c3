// What Paddle does first: a templated elementwise kernel, then a CUB reduction.
#include <cstdio>
#include <cub/device/device_reduce.cuh>

constexpr int kCount = 100;

struct Square {
  __device__ int operator()(int value) const { return value * value; }
};

template <typename T, typename Function>
__global__ void elementwise(T* values, Function function) {
  values[threadIdx.x] = function(threadIdx.x + 1);
}

int main() {
  int* values = nullptr;
  void* scratch = nullptr;
  size_t size = 0;
  int sum = 0;
  int minor = 0;
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0);
  cudaMalloc(&values, (kCount + 1) * sizeof(int));
  cudaError_t status = cub::DeviceReduce::Sum(scratch, size, values, values + kCount, kCount);
  if (status == cudaSuccess) {
    cudaMalloc(&scratch, size);
    elementwise<<<1, kCount>>>(values, Square());
    status = cub::DeviceReduce::Sum(scratch, size, values, values + kCount, kCount);
    cudaMemcpy(&sum, values + kCount, sizeof sum, cudaMemcpyDeviceToHost);
  }
  std::printf("minor %d, status %d, sum %d\n", minor, status, sum);
}
