// A program that makes the mistake named by its argument, and checks for errors too late.
#include <cstdio>
#include <string_view>

template <typename T>
__global__ void fill(T* out, T value, int count) {
  out[count] = value;
}

int main(int, char** argv) {
  const std::string_view mistake = argv[1];
  float* out = nullptr;
  cudaMalloc(&out, 16);
  fill<<<dim3(2, 3), mistake == "block" ? 2048 : 1>>>(out, 0.1F,
                                                      mistake == "address" ? 1 << 20 : 3);
  std::printf("%d", cudaGetLastError());
  std::printf(" %d", cudaDeviceSynchronize());
  std::size_t free = 0;
  std::size_t total = 0;
  std::printf(" %d\n", cudaMemGetInfo(&free, &total));
}
