// Uses each part of the runtime once, and prints what it sees.

#include "check.cuh"

__constant__ int scale;
__device__ int offsets[2] = {100, 200};
__managed__ int launches = 0;

__global__ void fill(int* out) {
  out[threadIdx.x] = threadIdx.x * scale + offsets[threadIdx.x % 2];
  if (threadIdx.x == 0) ++launches;
}

template <typename T>
__global__ void add(T* values, T amount) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = staged[threadIdx.x] + amount;
}

void show(const char* label, const int* values) {
  int host[4];
  check(cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost));
  std::printf("%s %d %d %d %d\n", label, host[0], host[1], host[2], host[3]);
}

int main() {
  int* values = nullptr;
  check(cudaMalloc(&values, 4 * sizeof(int)));
  const int three = 3;
  check(cudaMemcpyToSymbol(scale, &three, sizeof three));
  fill<<<1, 4>>>(values);
  check(cudaGetLastError());
  show("launch", values);
  std::printf("managed %d\n", launches);

  constexpr int kLarge = 60 * 1024;
  add<<<1, 4, kLarge>>>(values, 1);
  std::printf("too much shared memory %d\n", cudaGetLastError());
  add<<<1, 2048>>>(values, 1);
  std::printf("too many threads %d\n", cudaPeekAtLastError());
  cudaGetLastError();
  check(cudaFuncSetAttribute(add<int>, cudaFuncAttributeMaxDynamicSharedMemorySize, kLarge));
  cudaLaunchAttribute priority{cudaLaunchAttributePriority};
  const cudaLaunchConfig_t config{1, 4, kLarge, nullptr, &priority, 1};
  check(cudaLaunchKernelEx(&config, add<int>, values, 1));
  show("extended", values);

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(cudaMemsetAsync(values, 0, sizeof(int), stream));
  add<<<1, 4, 16, stream>>>(values, 1000);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  show("captured", values);
  for (int i = 0; i < 2; ++i) check(cudaGraphLaunch(executable, stream));
  check(cudaStreamSynchronize(stream));
  show("replayed", values);

  cudaDeviceProp device;
  cudaFuncAttributes kernel;
  int blocks = 0;
  check(cudaGetDeviceProperties(&device, 0));
  check(cudaFuncGetAttributes(&kernel, fill));
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, 256, 0));
  std::printf("device %d.%d ptx %d binary %d blocks %d\n", device.major, device.minor,
              kernel.ptxVersion, kernel.binaryVersion, blocks);
  check(cudaFree(values));
}
