// Atomic 128-bit loads came with PTX 8.3, and nothing older can stand in for them.
__device__ __align__(16) unsigned long long pair[2] = {30, 12};

extern "C" __global__ void wide_load(int* out, int value) {
  unsigned long long low, high;
  asm volatile("{ .reg .b128 both; ld.relaxed.gpu.b128 both, [%2]; mov.b128 {%0, %1}, both; }"
               : "=l"(low), "=l"(high)
               : "l"(pair));
  *out = static_cast<int>(low + high) + value;
}

#ifndef ALONE
extern "C" __global__ void plain(int* out, int value) { *out = value; }
#endif
