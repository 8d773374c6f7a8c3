// What interpreter.cpp times. Each kernel reads 2^20 small floats, and writes up to as many.
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out, int n)

// An n by n product, through tiles of shared memory.
KERNEL(tiled_product) {
  constexpr int kTile = 16;
  __shared__ float a[kTile][kTile], b[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    a[y][x] = in[row * n + start + x];
    b[y][x] = in[(n + start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += a[y][k] * b[k][x];
    __syncthreads();
  }
  out[row * n + column] = sum;
}

// Short threads, so that starting blocks counts.
KERNEL(elementwise) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float x = __half2float(__float2half(in[i]));
  out[i] = 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

// A warp for each row of n.
KERNEL(softmax) {
  const int first = (blockIdx.x * blockDim.y + threadIdx.y) * n;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < n; i += 32) largest = fmaxf(largest, in[first + i]);
  for (int d = 16; d > 0; d /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, d));
  for (int i = threadIdx.x; i < n; i += 32) sum += expf(in[first + i] - largest);
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  for (int i = threadIdx.x; i < n; i += 32) out[first + i] = expf(in[first + i] - largest) / sum;
}

// Rows of 4-bit weights times a vector of bytes.
KERNEL(quantized_dot) {
  const int* words = reinterpret_cast<const int*>(in);
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 32) {
    const int weights = words[row * n + i];
    const int low = __dp4a(weights & 0x0f0f0f0f, words[2 * i], 0);
    sum += in[i] * __dp4a(weights >> 4 & 0x0f0f0f0f, words[2 * i + 1], low);
  }
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  if (threadIdx.x == 0) out[row] = sum;
}

// Enough products in one function that lowering makes calls of them.
KERNEL(tensor_cores) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  float d[4] = {};
  for (int round = 0; round < n; ++round) {
#pragma unroll
    for (int i = 0; i < 40; ++i) {
      const __half2 pair = __floats2half2_rn(in[thread + i], in[thread + round]);
      const unsigned bits = *reinterpret_cast<const unsigned*>(&pair);
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4},"
          " {%0,%1,%2,%3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(bits));
    }
  }
  for (int i = 0; i < 4; ++i) out[4 * thread + i] = d[i];
}
