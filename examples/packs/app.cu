// The program that the example packs repair. Like many, it does not check its launches: it finds
// out at its next CUDA call.
#include <cstdio>

#include "elementwise.cuh"

template <typename T, typename Operation>
int apply(const char* name, Operation operation) {
  constexpr int kCount = 100;
  T values[kCount];
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<T>(i);
  T* on_gpu = nullptr;
  cudaMalloc(&on_gpu, sizeof values);
  cudaMemcpy(on_gpu, values, sizeof values, cudaMemcpyHostToDevice);
  demo::funcs::Elementwise<<<2, 64>>>(on_gpu, on_gpu, kCount, operation);
  cudaMemcpy(values, on_gpu, sizeof values, cudaMemcpyDeviceToHost);
  const cudaError_t status = cudaGetLastError();
  std::printf("%s: %g, status %d\n", name, static_cast<double>(values[kCount - 1]), status);
  return status != cudaSuccess;
}

int main() {
  return apply<float>("99 * 0.5", demo::funcs::Scale<float>{0.5F}) |
         apply<int>("99 + 7", demo::funcs::Shift<int>{7});
}
