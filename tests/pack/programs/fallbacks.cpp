// Host fallbacks for the tests.
#include <cuda.h>
#include <gpushim/host.h>

#include <cstdio>
#include <numeric>
#include <vector>

namespace {

template <typename T>
T argument(const gpushim_launch* launch, int index) {
  return *static_cast<const T*>(launch->arguments[index]);
}

}  // namespace

GPUSHIM_HOST_FUNCTION(nothing, GPUSHIM_HOST_CAPTURABLE) { return launch == nullptr; }

// Either pass of CUB's sum, (in, out, count, ...): each block's share, of which the first has all.
GPUSHIM_HOST_FUNCTION(sum, 0) {
  std::vector<int> in(argument<unsigned>(launch, 2));
  cuMemcpyDtoH(in.data(), argument<CUdeviceptr>(launch, 0), in.size() * sizeof(int));
  std::vector<int> out(launch->grid[0]);
  out[0] = std::accumulate(in.begin(), in.end(), 0);
  return cuMemcpyHtoD(argument<CUdeviceptr>(launch, 1), out.data(), out.size() * sizeof(int));
}

// These are for (int* out, int value).
GPUSHIM_HOST_FUNCTION(enqueue_triple, GPUSHIM_HOST_CAPTURABLE) {
  return cuMemsetD32Async(argument<CUdeviceptr>(launch, 0), 3 * argument<int>(launch, 1), 1,
                          launch->stream);
}

GPUSHIM_HOST_FUNCTION(triple, 0) { return enqueue_triple(launch); }

GPUSHIM_HOST_FUNCTION(describe, 0) {
  std::fprintf(stderr, "%s %u,%u,%u %u,%u,%u shared %u stream %p sizes", launch->kernel,
               launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
               launch->block[1], launch->block[2], launch->shared_bytes,
               static_cast<void*>(launch->stream));
  for (std::size_t i = 0; i < launch->count; ++i) std::fprintf(stderr, " %zu", launch->sizes[i]);
  std::fprintf(stderr, " value %d\n", argument<int>(launch, 1));
  return 0;
}

// Takes scratch memory, and gives its context through the first argument.
GPUSHIM_HOST_FUNCTION(allocate, 0) {
  CUdeviceptr scratch = 0;
  cuCtxGetCurrent(argument<CUcontext*>(launch, 0));
  return cuMemAlloc(&scratch, 4);
}

GPUSHIM_HOST_FUNCTION(out_of_memory, 0) { return launch != nullptr ? CUDA_ERROR_OUT_OF_MEMORY : 0; }

extern "C" int undeclared(const gpushim_launch*) { return 0; }

extern "C" int from_the_future(const gpushim_launch*) { return 0; }
extern "C" const gpushim_host_declaration from_the_future_gpushim{GPUSHIM_HOST_VERSION + 1, 0};
