// Kernels for compiled_test.cpp. Each works in place on an array of words.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>

namespace cg = cooperative_groups;

constexpr int kThreads = 128;

extern "C" __global__ void sort(unsigned* data) {
  using Sort = cub::BlockRadixSort<unsigned, kThreads, 4>;
  __shared__ Sort::TempStorage storage;
  unsigned keys[4];
  for (int i = 0; i < 4; ++i) keys[i] = data[threadIdx.x * 4 + i];
  Sort(storage).Sort(keys);
  for (int i = 0; i < 4; ++i) data[threadIdx.x * 4 + i] = keys[i];
}

// Each block's running total, plus one; zero until it is known.
__device__ unsigned totals[64];

// The tiles go to the blocks in reverse, so each block waits for one that starts after it.
extern "C" __global__ void chained_scan(unsigned* data) {
  using Scan = cub::BlockScan<unsigned, kThreads>;
  using Total = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;
  __shared__ Scan::TempStorage storage;
  const unsigned tile = gridDim.x - 1 - blockIdx.x;
  auto prefix = [tile](unsigned sum) {
    unsigned before = 1;
    while (tile > 0 && (before = Total(totals[tile - 1]).load(cuda::memory_order_acquire)) == 0) {
      __nanosleep(100);
    }
    if (threadIdx.x == 0) Total(totals[tile]).store(before + sum, cuda::memory_order_release);
    return before - 1;
  };
  unsigned& value = data[tile * kThreads + threadIdx.x];
  Scan(storage).InclusiveSum(value, value, prefix);
}

// The lanes that take each side of a branch add up their values.
extern "C" __global__ void sum_by_parity(unsigned* data) {
  unsigned& value = data[threadIdx.x];
  if (value % 2 == 1) {
    value = cg::reduce(cg::coalesced_threads(), value, cg::plus<unsigned>());
  } else {
    value = cg::coalesced_threads().size();
  }
}

extern "C" __global__ void reverse_through_barrier(unsigned* data) {
  __shared__ alignas(16) unsigned tile[kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, kThreads);
  __syncthreads();
  cuda::memcpy_async(cg::this_thread_block(), tile, data, cuda::aligned_size_t<16>(sizeof tile),
                     barrier);
  barrier.arrive_and_wait();
  data[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
}

struct Step {
  __device__ virtual ~Step() {}
  __device__ virtual unsigned next(unsigned value) const { return value / 2; }
};
struct OddStep : Step {
  __device__ unsigned next(unsigned value) const override { return 3 * value + 1; }
};

__device__ __noinline__ unsigned steps_to_one(unsigned value, Step* const* steps) {
  return value == 1 ? 0 : 1 + steps_to_one(steps[value % 2]->next(value), steps);
}

extern "C" __global__ void collatz(unsigned* data) {
  Step* const steps[] = {new Step, new OddStep};
  data[threadIdx.x] = steps_to_one(data[threadIdx.x], steps);
  for (Step* step : steps) delete step;
}

extern "C" __global__ void mathematics(float* data) {
  const double x = data[threadIdx.x];
  data[threadIdx.x] = sin(x * 1e12) + pow(x, 0.3) + log(x) / sqrt(x) + erff(x) + expf(-x) + cbrt(x);
}
