// Compares CUB's device-wide scan, sort and reduction with the standard library's.

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <random>
#include <vector>

#include "check.cuh"

// Large enough that each algorithm takes several blocks.
constexpr int kCount = 20000;

template <typename Algorithm>
void compare(const char* name, const std::vector<int>& expected, int* out, Algorithm algorithm) {
  size_t size = 0;
  void* scratch = nullptr;
  check(algorithm(scratch, size));
  check(cudaMalloc(&scratch, size));
  check(algorithm(scratch, size));
  check(cudaDeviceSynchronize());
  std::printf("%s %s\n", name,
              std::equal(expected.begin(), expected.end(), out) ? "right" : "wrong");
}

int main() {
  int* in = nullptr;
  int* out = nullptr;
  check(cudaMallocManaged(&in, kCount * sizeof(int)));
  check(cudaMallocManaged(&out, kCount * sizeof(int)));
  std::mt19937 random(1);
  std::generate_n(in, kCount, [&] { return static_cast<int>(random() % 20001) - 10000; });

  std::vector<int> expected(kCount);
  std::partial_sum(in, in + kCount, expected.begin());
  compare("scan", expected, out, [&](void* scratch, size_t& size) {
    return cub::DeviceScan::InclusiveSum(scratch, size, in, out, kCount);
  });
  compare("reduce", {expected.back()}, out, [&](void* scratch, size_t& size) {
    return cub::DeviceReduce::Sum(scratch, size, in, out, kCount);
  });
  std::partial_sort_copy(in, in + kCount, expected.begin(), expected.end());
  compare("sort", expected, out, [&](void* scratch, size_t& size) {
    return cub::DeviceRadixSort::SortKeys(scratch, size, in, out, kCount);
  });
}
