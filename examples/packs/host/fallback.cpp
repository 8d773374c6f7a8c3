// Does Elementwise(in, out, count, operation) on the CPU.
#include <cuda.h>
#include <gpushim/host.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace {

template <typename T>
T argument(const gpushim_launch* launch, int index) {
  return *static_cast<const T*>(launch->arguments[index]);
}

// The copies go on the launch's stream, so that later work on it sees the result.
template <typename T, typename Combine>
int elementwise(const gpushim_launch* launch, Combine combine) {
  const unsigned threads = launch->grid[0] * launch->block[0];
  std::vector<T> values(std::min(argument<unsigned>(launch, 2), threads));
  const std::size_t size = values.size() * sizeof(T);
  CUresult status =
      cuMemcpyDtoHAsync(values.data(), argument<CUdeviceptr>(launch, 0), size, launch->stream);
  if (status == CUDA_SUCCESS) status = cuStreamSynchronize(launch->stream);
  if (status != CUDA_SUCCESS) return status;
  for (T& value : values) value = combine(value, argument<T>(launch, 3));
  status = cuMemcpyHtoDAsync(argument<CUdeviceptr>(launch, 1), values.data(), size, launch->stream);
  return status == CUDA_SUCCESS ? cuStreamSynchronize(launch->stream) : status;
}

}  // namespace

GPUSHIM_HOST_FUNCTION(scale_floats, 0) { return elementwise<float>(launch, std::multiplies()); }

GPUSHIM_HOST_FUNCTION(shift_integers, 0) { return elementwise<int>(launch, std::plus()); }
