// Kernels of (int* out, int value) that share a variable, and one that does not.
#ifndef BIAS
#define BIAS int
#endif

__device__ BIAS bias = 5;

template <int kFactor>
__global__ void times_plus_bias(int* out, int value) {
  *out = value * kFactor + bias;
}

extern "C" __global__ void raise_bias(int*, int value) { bias += value; }

extern "C" __global__ void triple(int* out, int value) { *out = 3 * value; }

#ifndef __CUDACC_RTC__
template __global__ void times_plus_bias<2>(int*, int);
template __global__ void times_plus_bias<4>(int*, int);
#endif
