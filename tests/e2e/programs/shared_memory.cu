// Kernels that use all of the `words` of dynamic shared memory that they are given, each in its own
// way. Every thread leaves one number in `out`.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(unsigned* out, int words)

extern __shared__ __align__(32) unsigned dynamic[];

namespace {

__device__ int thread() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__device__ int threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ unsigned& result(unsigned* out) { return out[blockIdx.x * threads() + thread()]; }
__device__ unsigned address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ __forceinline__ void fill(unsigned* memory, int words) {
  for (int i = thread(); i < words; i += threads()) memory[i] = 7 * i + blockIdx.x;
  __syncthreads();
}

// Of words that other threads wrote.
__device__ __forceinline__ unsigned checksum(const unsigned* memory, int words) {
  __syncthreads();
  unsigned sum = 0;
  for (int i = thread(); i < words; i += threads()) sum += memory[words - 1 - i] * (i + 1);
  return sum;
}

__device__ __noinline__ void add_to(unsigned* anywhere, unsigned value) {
  atomicAdd(anywhere, *anywhere + value);
}

__device__ __noinline__ unsigned own_array(unsigned value) {
  __shared__ unsigned tile[64];
  tile[thread() % 64] = value + dynamic[thread() % 64];
  __syncthreads();
  return tile[63 - thread() % 64];
}

}  // namespace

KERNEL(reverse) {
  fill(dynamic, words);
  result(out) = checksum(dynamic, words);
}

KERNEL(widths) {
  fill(dynamic, words);
  for (int i = thread(); i < words / 4; i += threads()) {
    const uint4 four = reinterpret_cast<uint4*>(dynamic)[i];
    reinterpret_cast<uint4*>(dynamic)[i] = {four.w, four.z, four.y, four.x};
  }
  __syncthreads();
  for (int i = thread(); i < words / 4; i += threads()) {
    if (i % 3 == 0) reinterpret_cast<unsigned char*>(dynamic)[16 * i + 1] = i;
    reinterpret_cast<volatile short*>(dynamic)[8 * i + 2] -= 9;
    reinterpret_cast<unsigned long long*>(dynamic)[2 * i + 1] *= 0x100000003;
  }
  result(out) = checksum(dynamic, words);
}

KERNEL(with_static) {
  __shared__ unsigned tile[1001];
  fill(dynamic, words);
  fill(tile, 1001);
  const unsigned own = own_array(5);
  result(out) = own + checksum(tile, 1001) + checksum(dynamic, words) + tile[1000];
}

KERNEL(generic) {
  fill(dynamic, words);
  result(out) = 1;
  unsigned shared = 0;
  for (int i = thread(); i < words; i += threads()) {
    unsigned* volatile place = i % 5 == 0 ? &result(out) : dynamic + i;
    add_to(place, i);
    shared += __isShared(place);
  }
  const unsigned sum = checksum(dynamic, words);
  result(out) += sum + shared;
}

// The floats are subnormal, which an atomic addition in global memory would flush.
KERNEL(atomics) {
  fill(dynamic, words);
  unsigned seen = 0;
  for (int i = 8 * (thread() / 2); i + 8 <= words; i += 4 * threads()) {
    atomicAdd(dynamic + i, 3);
    atomicMax(dynamic + i + 1, 50000 + thread());
    seen += __float_as_uint(atomicAdd(reinterpret_cast<float*>(dynamic + i + 2), 1e-42f));
    atomicAdd(reinterpret_cast<float*>(dynamic + i + 3), 1e-41f);
    atomicAdd(reinterpret_cast<unsigned long long*>(dynamic + i + 4), 0xffffffffULL);
    atomicCAS(dynamic + i + 6, 7 * (i + 6) + blockIdx.x, 1);
  }
  seen += __shfl_xor_sync(~0U, seen, 1);
  result(out) = seen + checksum(dynamic, words);
}

// The rows of each matrix lie all over the memory.
KERNEL(matrices) {
  fill(dynamic, words);
  const unsigned row = address_of(dynamic + 4 * (thread() * 997 % (words / 4)));
  unsigned a, b, c, d, e, f, g;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(row));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0,%1}, [%2];"
               : "=r"(e), "=r"(f)
               : "l"(__cvta_shared_to_generic(row)));
  // The other lanes' addresses do not count.
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
               : "=r"(g)
               : "r"(__CUDA_ARCH__ < 800 || thread() % 32 < 8 ? row : 0x7ffff1));
  __syncthreads();
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1,%2};" ::"r"(row), "r"(d), "r"(e)
               : "memory");
#endif
  result(out) = a + 3 * b + 5 * c + 7 * d + 11 * e + 13 * f + 17 * g + checksum(dynamic, words);
}

// One matrix reaches from the start of the memory to its end.
KERNEL(fragments) {
  using namespace nvcuda::wmma;
  auto* halves = reinterpret_cast<half*>(dynamic);
  for (int i = thread(); i < 2 * words; i += threads()) halves[i] = __int2half_rn(i % 7);
  __syncthreads();
  if (thread() < 32) {
    const int pitch = words / 128 * 8;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0);
    load_matrix_sync(a, halves, 2 * pitch);
    load_matrix_sync(b, halves + 32, 2 * pitch);
    mma_sync(sums, a, b, sums);
    store_matrix_sync(reinterpret_cast<float*>(dynamic), sums, pitch, mem_row_major);
  }
  result(out) = checksum(dynamic, words);
}

#if __CUDA_ARCH__ >= 800
// The barrier is in the last words.
KERNEL(copies) {
  fill(dynamic, words);
  const unsigned barrier = address_of(dynamic + words - 4);
  if (thread() == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(threads()));
  result(out) = thread();
  __syncthreads();
  for (int i = 4 * thread(); i < words - 4; i += 4 * threads()) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address_of(dynamic + i)),
                 "l"(out + blockIdx.x * threads() + i % threads()), "r"(i % 3 * 8));
  }
  asm volatile(R"({
    .reg .b64 state;
    .reg .pred done;
    cp.async.wait_all;
    mbarrier.arrive.shared.b64 state, [%0];
    again: mbarrier.test_wait.shared.b64 done, [%0], state;
    @!done bra again;
  })" ::"r"(barrier)
               : "memory");
  const unsigned sum = checksum(dynamic, words - 4);
  result(out) = sum;
}
#endif

KERNEL(own_size) {
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  fill(dynamic, bytes / 4);
  result(out) = checksum(dynamic, bytes / 4);
}

KERNEL(early_exits) {
  fill(dynamic, words);
  result(out) = 0;
  if (thread() % 3 == 0) return;
  if (dynamic[words - 1 - thread()] % 2 == 0) asm volatile("exit;");
  result(out) = dynamic[words - 1 - thread()];
}

__device__ unsigned launches;
__constant__ unsigned factors[4], terms[3] = {10, 20, 30};

#ifdef RARE_VARIABLES
__managed__ unsigned managed_factor = 1;
#endif

KERNEL(variables) {
  fill(dynamic, words);
  result(out) = checksum(dynamic, words) * factors[thread() % 4] + terms[2] + launches;
#ifdef RARE_VARIABLES
  const unsigned* volatile table = thread() % 2 == 0 ? factors : terms;
  result(out) += table[1] * managed_factor;
#endif
  __syncthreads();
  if (thread() == 0) ++launches;
}

__device__ unsigned arrived;

// Every block holds its memory until all have filled theirs.
KERNEL(together) {
  fill(dynamic, words);
  if (thread() == 0) {
    atomicAdd(&arrived, 1);
    while (*static_cast<volatile unsigned*>(&arrived) < gridDim.x) continue;
  }
  result(out) = checksum(dynamic, words);
}

// Each block idles for a while, which makes simgpu start others beside it.
KERNEL(crowded) {
  fill(dynamic, words);
  if (thread() == 0) {
    for (int i = 0; i < 1000 && *static_cast<volatile unsigned*>(&arrived) == 0; ++i) continue;
  }
  result(out) = checksum(dynamic, words);
}

#if __CUDA_ARCH__ >= 800
struct Many {
  unsigned words[2000];
};

extern "C" __global__ void many_parameters(unsigned* out, int words, Many many) {
  fill(dynamic, words);
  result(out) = checksum(dynamic, words) + many.words[1999 - thread()];
}

__device__ unsigned last_word(int words) { return dynamic[words - 1]; }
__device__ unsigned (*pointer)(int) = last_word;

KERNEL(by_pointer) {
  fill(dynamic, words);
  result(out) = pointer(words);
}
#endif

#if __CUDA_ARCH__ >= 900
KERNEL(transactions) {
  result(out) = 0;
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 64; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 0;" ::"r"(
          address_of(dynamic + words - 2)));
}
#endif

#ifdef STATIC_WORDS
KERNEL(declared) {
  __shared__ unsigned tile[STATIC_WORDS];
  fill(tile, STATIC_WORDS);
  fill(dynamic, words);
  result(out) = checksum(tile, STATIC_WORDS) + checksum(dynamic, words);
}
#endif
