// Small kernels, of which nvcc makes the fuzzers' first inputs. KERNEL chooses one.
#include <cuda_awbarrier_primitives.h>
#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#include <cstdio>

#if KERNEL == 0
extern "C" __global__ void scale(float* values, float by, int count) {
  if (threadIdx.x < count) values[threadIdx.x] *= by;
}
#elif KERNEL == 1
__device__ int lock;
__managed__ int total;
__constant__ short table[3][2] = {{1, 2}, {3, 4}};
__device__ __noinline__ int twice(int x) { return 2 * x + table[x][1]; }
__device__ int (*hook)(int) = twice;
__global__ void locked(__nv_bfloat16* sum) {
  while (atomicCAS(&lock, 0, 1) != 0) __nanosleep(8);
  total += hook(__reduce_add_sync(~0u, threadIdx.x));
  atomicAdd(sum, __float2bfloat16(total));
  atomicExch(&lock, 0);
}
__global__ void absent(int) { printf("not for this GPU"); }
#elif KERNEL == 2
struct Large {
  int words[1100];
};
__global__ void staged(const __grid_constant__ Large large, int4* data) {
  __shared__ int4 tile[32];
  __shared__ __mbarrier_t barrier;
  __mbarrier_init(&barrier, 32);
  __pipeline_memcpy_async(&tile[threadIdx.x], data + large.words[threadIdx.x], 16);
  __pipeline_arrive_on(&barrier);
  const auto token = __mbarrier_arrive(&barrier);
  while (!__mbarrier_test_wait(&barrier, token)) continue;
  data[__match_any_sync(~0u, tile[1].x)] = tile[0];
}
#else
__global__ void __launch_bounds__(64, 2) product(const half* in, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, in, 16);
  load_matrix_sync(b, in, 16);
  load_matrix_sync(c, out, 16, mem_row_major);
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, 16, mem_col_major);
}
#endif
