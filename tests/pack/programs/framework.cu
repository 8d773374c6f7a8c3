// A framework in miniature: a templated elementwise kernel, then a CUB reduction of COUNT numbers.
// It checks neither, and hears of a failure at a later memory query.
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <vector>

#include "../../../examples/packs/elementwise.cuh"

int main(int, char** words) {
  const int count = std::atoi(words[1]);
  std::vector<int> numbers(count + 1);
  for (int i = 0; i < count; ++i) numbers[i] = i;
  int* data = nullptr;
  cudaMalloc(&data, numbers.size() * sizeof(int));
  cudaMemcpy(data, numbers.data(), numbers.size() * sizeof(int), cudaMemcpyHostToDevice);

  void* scratch = nullptr;
  size_t size = 0;
  const cudaError_t sized = cub::DeviceReduce::Sum(scratch, size, data, data + count, count);
  cudaMalloc(&scratch, size + 1);
  demo::funcs::Elementwise<<<(count + 255) / 256, 256>>>(data, data, count,
                                                         demo::funcs::Shift<int>{7});
  if (sized == cudaSuccess) cub::DeviceReduce::Sum(scratch, size, data, data + count, count);

  size_t free = 0;
  cudaMemGetInfo(&free, &size);
  const cudaError_t status = cudaGetLastError();
  int sum = 0;
  cudaMemcpy(&sum, data + count, sizeof sum, cudaMemcpyDeviceToHost);
  std::printf("sum %d, status %d\n", sum, status);
}
