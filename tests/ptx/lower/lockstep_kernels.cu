// Kernels for sm_75 that lockstep_test.cpp runs on 64 threads. A name starts with what the kernel
// does that a GPU before sm_70 cannot: its lanes meet from different places, or wait for each
// other. Those that start with "safe" look alike and do neither.
#include <cuda/atomic>

#define KERNEL(name) extern "C" __global__ void name(unsigned* words)

namespace {

constexpr unsigned kAll = ~0U;

// `words` holds 64 random inputs, 64 counters that are zero, and zeros for results.
#define INPUT words[threadIdx.x]
#define COUNTERS (words + 64)
#define FLAGS (static_cast<volatile unsigned*>(words + 64))
#define RESULT(row) words[128 + 64 * (row) + threadIdx.x]
#define LANE (threadIdx.x % 32)

__device__ __noinline__ unsigned sum_of_warp(unsigned value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAll, value, distance);
  return value;
}

__device__ __noinline__ bool try_lock(unsigned* lock) { return atomicCAS(lock, 0, 1) == 0; }
__device__ __noinline__ void unlock(unsigned* lock) { atomicExch(lock, 0); }
__device__ __noinline__ void read_into(volatile unsigned* flag, unsigned& value) { value = *flag; }
__device__ __noinline__ void halve(int& number) { number /= 2; }

__device__ void add_under_lock(unsigned* words) {
  __threadfence();
  FLAGS[1] = FLAGS[1] + INPUT;
  __threadfence();
}

}  // namespace

KERNEL(meets_from_two_sides) {
  if (INPUT % 2) {
    RESULT(0) = __shfl_sync(kAll, INPUT, LANE + 1);
  } else {
    atomicAdd(&RESULT(1), __shfl_sync(kAll, INPUT / 3, LANE + 5));
  }
}

KERNEL(meets_from_two_ifs) {
  if (INPUT & 4) RESULT(0) = __ballot_sync(kAll, INPUT & 1);
  __threadfence();
  if (!(static_cast<volatile unsigned&>(INPUT) & 4)) RESULT(1) = __ballot_sync(kAll, INPUT & 2);
}

KERNEL(meets_from_two_iterations) {
#pragma unroll 1
  for (unsigned turn = 0; turn < 3; ++turn) {
    if (static_cast<volatile unsigned&>(INPUT) % 3 == turn)
      RESULT(turn) = __match_any_sync(kAll, INPUT & 8);
  }
}

KERNEL(meets_from_two_callers) {
  if (INPUT % 2) {
    RESULT(0) = sum_of_warp(INPUT);
  } else {
    atomicAdd(&RESULT(1), sum_of_warp(7));
  }
}

KERNEL(meets_in_tiles_from_two_sides) {
  const unsigned tile = 0xffU << (threadIdx.x & 24);
  if (threadIdx.x & 4) {
    RESULT(0) = __shfl_xor_sync(tile, INPUT, 4);
  } else {
    atomicAdd(&RESULT(1), __shfl_xor_sync(tile, INPUT + 1, 4));
  }
}

KERNEL(meets_with_a_mask_from_before_the_branch) {
  const unsigned mask = __ballot_sync(kAll, LANE < 20);
  if (LANE >= 20) return;
  if (threadIdx.x % 2) {
    RESULT(0) = __shfl_xor_sync(mask, INPUT, 1);
  } else {
    atomicAdd(&RESULT(1), __shfl_xor_sync(mask, INPUT + 1, 1));
  }
}

KERNEL(meets_at_two_barriers) {
  __shared__ unsigned tile[64];
  if (threadIdx.x % 2) {
    tile[threadIdx.x] = INPUT;
    RESULT(2) = __syncthreads_count(INPUT & 1);
    RESULT(0) = tile[threadIdx.x ^ 1];
  } else {
    atomicExch(&tile[threadIdx.x], 5);
    atomicAdd(&RESULT(3), __syncthreads_count(INPUT & 2));
    atomicAdd(&RESULT(1), tile[threadIdx.x ^ 1]);
  }
}

KERNEL(meets_by_a_count_from_an_array) {
  unsigned counts[4];
  for (unsigned i = 0; i < 4; ++i) counts[i] = (threadIdx.x + i) % 2;
  const volatile unsigned* chosen = &counts[words[0] % 4];
  if (*chosen) RESULT(0) = __shfl_xor_sync(kAll, INPUT, 1);
  if (!*chosen) atomicAdd(&RESULT(1), __shfl_xor_sync(kAll, INPUT, 1));
}

KERNEL(waits_for_a_lock_through_calls) {
  while (!try_lock(COUNTERS)) continue;
  add_under_lock(words);
  unlock(COUNTERS);
}

KERNEL(waits_for_a_lock_that_it_tests_first) {
  unsigned seen;
  do {
    seen = FLAGS[0];
  } while (seen != 0 || atomicCAS(COUNTERS, seen, 1) != seen);
  add_under_lock(words);
  FLAGS[0] = 0;
}

KERNEL(waits_for_a_lock_bit_in_a_word_that_it_has_read) {
  unsigned expected;
  do {
    expected = FLAGS[0] & ~1U;
  } while (atomicCAS(COUNTERS, expected, expected | 1) != expected);
  add_under_lock(words);
  atomicSub(COUNTERS, 1);
}

KERNEL(waits_for_a_lock_with_two_lanes_of_each_warp) {
  if (threadIdx.x % 16 != 0) return;
  while (atomicMax(COUNTERS, 1) != 0) continue;
  add_under_lock(words);
  atomicMin(COUNTERS, 0);
}

KERNEL(waits_for_its_ticket) {
  cuda::atomic_ref<unsigned, cuda::thread_scope_device> serving(COUNTERS[2]);
  const unsigned ticket = atomicAdd(COUNTERS, 1);
  while (serving.load(cuda::memory_order_acquire) != ticket) __nanosleep(8);
  add_under_lock(words);
  serving.store(ticket + 1, cuda::memory_order_release);
}

KERNEL(waits_for_the_lane_before) {
  __shared__ volatile unsigned sums[65];
  sums[threadIdx.x + 1] = 0;
  sums[0] = 1;
  __syncthreads();
  while (sums[threadIdx.x] == 0) continue;
  sums[threadIdx.x + 1] = RESULT(0) = sums[threadIdx.x] + 1;
}

KERNEL(waits_alone_for_a_flag_through_a_reference) {
  if (threadIdx.x == 0) {
    unsigned seen = 0;
    while (seen == 0) read_into(FLAGS, seen);
  }
  if (threadIdx.x == 1) COUNTERS[0] = 1;
}

#ifdef __CUDACC_DEBUG__
KERNEL(waits_for_a_plain_variable) {
  if (threadIdx.x == 0) {
    while (COUNTERS[0] == 0) continue;
  }
  if (threadIdx.x == 1) COUNTERS[0] = 1;
}
#endif

KERNEL(waits_for_a_flag_that_it_copies_to_memory) {
  __shared__ volatile unsigned copy;
  if (threadIdx.x == 0) {
    do {
      copy = atomicOr(COUNTERS, 0);
    } while (copy == 0);
  }
  if (threadIdx.x == 1) atomicOr(COUNTERS, 1);
}

KERNEL(waits_for_each_flag_in_turn) {
  if (threadIdx.x == 0) {
    for (unsigned next = 0; next < 3;) next += FLAGS[next] != 0;
  }
  __threadfence();
  if (threadIdx.x - 1 < 3) atomicAdd(COUNTERS + threadIdx.x - 1, 1);
}

KERNEL(waits_for_a_while) {
  int tries = 0;
  if (threadIdx.x == 0) {
    while (++tries < 2000 && atomicAdd(COUNTERS, 0) == 0) continue;
    RESULT(0) = tries < 2000;
  }
  __threadfence();
  if (threadIdx.x == 1) atomicExch(COUNTERS, 1);
}

KERNEL(waits_by_way_of_another_warp) {
  if (threadIdx.x == 0) {
    while (FLAGS[1] == 0) continue;
  }
  __threadfence();
  if (threadIdx.x == 1) FLAGS[0] = 1;
  if (threadIdx.x == 32) {
    while (FLAGS[0] == 0) continue;
    FLAGS[1] = 1;
  }
}

KERNEL(safe_after_an_early_exit) {
  if (threadIdx.x >= 40 + words[0] % 8) return;
  RESULT(0) = __ballot_sync(kAll, INPUT & 1);
  if (INPUT & 2) RESULT(1) = 1;
  RESULT(2) = __ballot_sync(kAll, INPUT & 4);
}

KERNEL(safe_in_the_first_warp) {
  unsigned value = INPUT;
  if (threadIdx.x < 32) value = sum_of_warp(value);
  if (threadIdx.x / warpSize == words[0] % 2) value = sum_of_warp(value);
  RESULT(0) = sum_of_warp(value);
}

KERNEL(safe_with_a_counter_on_the_stack) {
  unsigned value = INPUT;
  for (int distance = 16; distance > 0; halve(distance))
    value += __shfl_xor_sync(kAll, value, distance);
  RESULT(0) = sum_of_warp(value);
}

KERNEL(safe_with_a_mask_for_each_side) {
  const bool odd = INPUT % 2;
  const unsigned mask = __ballot_sync(kAll, odd);
  if (odd) {
    RESULT(0) = __ballot_sync(mask, INPUT & 2);
  } else {
    atomicAdd(&RESULT(1), __ballot_sync(~mask, INPUT & 4));
  }
  RESULT(2) = __ballot_sync(kAll, INPUT & 8);
}

KERNEL(safe_with_the_active_lanes) {
  for (unsigned left = INPUT % 4; left > 0; --left) {
    const unsigned active = __activemask();
    const unsigned votes = __ballot_sync(active, INPUT & 8);
    if (LANE == __ffs(active) - 1) atomicAdd(COUNTERS, __popc(votes));
  }
  RESULT(0) = __ballot_sync(kAll, INPUT & 16);
}

KERNEL(safe_in_tiles) {
  const unsigned tile = 0xffU << (threadIdx.x & 24);
  unsigned value = INPUT;
  for (unsigned round = 0; round < words[threadIdx.x / 8] % 4; ++round)
    value += __shfl_xor_sync(tile, value, 1);
  RESULT(0) = __shfl_xor_sync(tile, value, 2);
}

KERNEL(safe_while_any_lane_has_work) {
  unsigned left = INPUT % 8;
  while (__any_sync(kAll, left > 0)) {
    RESULT(0) += sum_of_warp(left);
    if (left > 0) --left;
  }
  RESULT(1) = __any_sync(kAll, INPUT % 64 == 0);
}

KERNEL(safe_with_a_lock_for_one_lane_of_each_warp) {
  for (unsigned round = 0; round < 1 + words[0] % 2; ++round) {
    if (LANE == 0 && INPUT != 0) {
      while (!try_lock(COUNTERS)) continue;
      add_under_lock(words);
      unlock(COUNTERS);
    }
  }
  RESULT(0) = INPUT;
}

KERNEL(safe_with_a_lock_that_lanes_take_in_turn) {
  for (unsigned turn = 0; turn < 32; ++turn) {
    if (LANE == turn) {
      while (atomicExch(COUNTERS, 1) != 0) continue;
      add_under_lock(words);
      atomicExch(COUNTERS, 0);
    }
    __syncwarp();
  }
}

KERNEL(safe_with_a_lock_for_the_first_active_lane) {
  if (INPUT % 2 == 0 || LANE != __ffs(__activemask()) - 1) return;
  while (atomicOr(COUNTERS, 1) & 1) continue;
  atomicAnd(COUNTERS, ~1U);
}

KERNEL(safe_with_retried_swaps) {
  for (unsigned round = 0; round < 1 + INPUT % 3; ++round) {
    unsigned seen = COUNTERS[0];
    unsigned expected;
    do {
      expected = seen;
      seen = atomicCAS(COUNTERS, expected, expected + INPUT);
    } while (seen != expected);
#ifndef __CUDACC_DEBUG__  // there libcu++'s own branches hide that it is a swap
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> largest(COUNTERS[1]);
    unsigned known = largest.load(cuda::memory_order_relaxed);
    while (known < INPUT &&
           !largest.compare_exchange_weak(known, INPUT, cuda::memory_order_relaxed))
      continue;
#endif
  }
}

KERNEL(safe_with_a_hash_table) {
  for (unsigned key = 1; key <= 1 + INPUT % 2; ++key) {
    for (unsigned slot = INPUT % 192; atomicCAS(words + 128 + slot, 0, 1) != 0;)
      slot = (slot + 1) % 192;
  }
}

KERNEL(safe_with_a_queue_of_work) {
  for (unsigned item; (item = atomicAdd(COUNTERS, 1)) < 100;) words[128 + item] = item;
}

KERNEL(safe_waiting_for_another_warp) {
  if (threadIdx.x >= 32) {
    RESULT(0) = INPUT;
    __threadfence();
    atomicAdd(COUNTERS, 1);
  } else {
    while (FLAGS[0] < 32) continue;
    RESULT(0) = static_cast<volatile unsigned*>(&RESULT(0))[32];
  }
}
