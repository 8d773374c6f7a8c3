// The kernels of a library that was built without code for the user's GPU.
#pragma once

namespace demo::funcs {

template <typename T>
struct Scale {
  T factor;
  __device__ T operator()(T x) const { return x * factor; }
};

template <typename T>
struct Shift {
  T amount;
  __device__ T operator()(T x) const { return x + amount; }
};

template <typename T, typename Operation>
__global__ void Elementwise(const T* in, T* out, int count, Operation operation) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = operation(in[index]);
}

}  // namespace demo::funcs
