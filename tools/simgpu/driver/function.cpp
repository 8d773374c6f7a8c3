// Functions' attributes and occupancy.

#include <algorithm>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/module.hpp"

namespace simgpu {
namespace {

using std::size_t;

constexpr auto kMaxDynamicShared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
constexpr auto kCarveout = CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

// Each warp's registers are allocated in units of 256, from one of the file's partitions.
int warps_within(int registers, const KernelFacts& facts, const Gpu& gpu) {
  const int partitions = gpu.sm == 60 ? 2 : 4;
  const int per_warp = round_up(std::max(facts.resources().registers, 1) * kWarpSize, 256);
  return registers / partitions / per_warp * partitions;
}

int max_threads(const KernelFacts& facts, const Gpu& gpu) {
  const int limit = std::min(kMaxThreadsPerBlock,
                             warps_within(gpu.registers_per_block(), facts, gpu) * kWarpSize);
  const auto& [x, y, z] = facts.required_block;
  const int declared = x != 0 ? x * std::max(y, 1U) * std::max(z, 1U) : facts.max_threads;
  return declared > 0 ? std::min(limit, declared) : limit;
}

void get_attribute(int* out, CUfunction_attribute attribute, CUfunction function) {
  at(out) = attribute_of(function_of(function), attribute);
}

void set_attribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  Function& function = function_of(handle);
  check_attribute(function.facts(), function.module().context().gpu(), attribute, value);
  function.attributes[attribute] = value;
}

void load(CUfunction function) { function_of(function).facts(); }

// For preferences that only affect speed.
void take_preference(CUfunction function, unsigned preference) {
  load(function);
  require(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
}

// PyCUDA calls this before each launch. Only cuLaunch and its kin, which are not simulated, would
// use the shape.
void set_block_shape(CUfunction function, int x, int y, int z) {
  load(function);
  require(x > 0 && y > 0 && z > 0);
}

void is_loaded(int* out, CUfunction function) {
  at(out) = function_of(function).module().loaded ? 1 : 0;
}

void get_name(const char** out, CUfunction function) { at(out) = kernel_name(function).c_str(); }
void get_module(CUmodule* out, CUfunction function) { function_of(function).module().give(out); }

void get_parameter_info(CUfunction function, size_t index, size_t* offset, size_t* size) {
  get_parameter(function_of(function).facts(), index, offset, size);
}

void get_resident_blocks(int* out, CUfunction function, int threads, size_t shared_bytes) {
  require(threads > 0);
  at(out) = resident_blocks(function_of(function), threads, shared_bytes);
}

void get_best_block_size(int* grid, int* block, CUfunction handle,
                         CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit) {
  const Function& function = function_of(handle);
  require(limit >= 0);
  int largest = attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  if (limit != 0) largest = std::min(largest, limit);
  at(grid) = at(block) = 0;
  int best = 0;
  for (int threads = largest; threads > 0; threads = (threads - 1) / kWarpSize * kWarpSize) {
    const size_t shared = shared_bytes_for != nullptr ? shared_bytes_for(threads) : shared_bytes;
    const int blocks = resident_blocks(function, threads, shared);
    if (blocks * threads <= best) continue;
    best = blocks * threads;
    *block = threads;
    *grid = blocks * function.module().context().gpu().multiprocessors;
  }
}

void get_available_shared_bytes(size_t* out, CUfunction handle, int blocks, int threads) {
  const Function& function = function_of(handle);
  require(blocks > 0 && threads > 0 && resident_blocks(function, threads, 0) >= blocks);
  at(out) = attribute_of(function, kMaxDynamicShared);
  while (resident_blocks(function, threads, *out) < blocks) --*out;
}

}  // namespace

int attribute_of(const KernelFacts& facts, const Gpu& gpu, const Attributes& set,
                 CUfunction_attribute attribute) {
  require(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX);
  if (set.contains(attribute)) return set.at(attribute);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return max_threads(facts, gpu);
  if (attribute == CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES) return facts.resources().constant_bytes;
  if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) return facts.resources().registers;
  const int shared_bytes = static_cast<int>(facts.static_shared_bytes);
  const Attributes values{{CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, shared_bytes},
                          {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, facts.local_bytes},
                          {CU_FUNC_ATTRIBUTE_PTX_VERSION, facts.target_sm},
                          {CU_FUNC_ATTRIBUTE_BINARY_VERSION, facts.binary_sm},
                          {kMaxDynamicShared, std::max(0, kDefaultSharedBytes - shared_bytes)},
                          {kCarveout, CU_SHAREDMEM_CARVEOUT_DEFAULT}};
  return values.contains(attribute) ? values.at(attribute) : 0;
}

int attribute_of(const Function& function, CUfunction_attribute attribute) {
  Attributes set = function.attributes;
  set.merge(kernel_attributes(function));
  return attribute_of(function.facts(), function.module().context().gpu(), set, attribute);
}

void check_attribute(const KernelFacts& facts, const Gpu& gpu, CUfunction_attribute attribute,
                     int value) {
  if (attribute == kCarveout) return require(value >= -1 && value <= 100);
  if (attribute > kCarveout && attribute < CU_FUNC_ATTRIBUTE_MAX) not_simulated("A cluster");
  require(attribute == kMaxDynamicShared && value >= 0 &&
          value + facts.static_shared_bytes <= gpu.shared_kib_per_block * 1024UL);
}

void get_parameter(const KernelFacts& facts, size_t index, size_t* offset, size_t* size) {
  require(index < facts.parameters.size());
  at(offset) = facts.parameters[index].offset;
  offer(size, facts.parameters[index].size);
}

int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes) {
  const KernelFacts& facts = function.facts();
  const Gpu& gpu = function.module().context().gpu();
  const size_t most_dynamic = attribute_of(function, kMaxDynamicShared);
  if (threads > max_threads(facts, gpu) || dynamic_shared_bytes > most_dynamic) return 0;
  const int warps = round_up(threads, kWarpSize) / kWarpSize;
  const int shared =
      round_up(facts.static_shared_bytes + dynamic_shared_bytes + gpu.reserved_shared_bytes(),
               gpu.sm >= 80 ? 128 : 256);
  return std::min({gpu.blocks_per_sm, gpu.threads_per_sm / kWarpSize / warps,
                   warps_within(kRegistersPerSm, facts, gpu) / warps,
                   gpu.shared_kib_per_sm * 1024 / std::max(shared, 1)});
}

SIMGPU_ENTRY(cuFuncGetAttribute, 2020, get_attribute);
SIMGPU_ENTRY(cuFuncSetAttribute, 9000, set_attribute);
SIMGPU_ENTRY(cuFuncSetCacheConfig, 3000, take_preference);
SIMGPU_ENTRY(cuFuncSetSharedMemConfig, 4020, take_preference);
SIMGPU_ENTRY(cuFuncSetBlockShape, 2000, set_block_shape);
SIMGPU_ENTRY(cuFuncGetName, 12030, get_name);
SIMGPU_ENTRY(cuFuncGetModule, 11000, get_module);
SIMGPU_ENTRY(cuFuncGetParamInfo, 12040, get_parameter_info);
SIMGPU_ENTRY(cuFuncLoad, 12040, load);
SIMGPU_ENTRY(cuFuncIsLoaded, 12040, is_loaded);
SIMGPU_ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, get_resident_blocks);
SIMGPU_ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000, get_resident_blocks);
SIMGPU_ENTRY(cuOccupancyMaxPotentialBlockSize, 6050, get_best_block_size);
SIMGPU_ENTRY(cuOccupancyMaxPotentialBlockSizeWithFlags, 7000, get_best_block_size);
SIMGPU_ENTRY(cuOccupancyAvailableDynamicSMemPerBlock, 10020, get_available_shared_bytes);

}  // namespace simgpu
