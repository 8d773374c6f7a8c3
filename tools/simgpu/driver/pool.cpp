// Stream-ordered allocation. A pool keeps nothing: memory goes back as soon as it is freed.

#include <cstring>
#include <map>
#include <span>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/memory.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

using Kind = Allocation::Kind;

struct Pool : Object {
  CUdevice device = 0;
  bool is_default = false;
  int reuse_rules[3] = {1, 1, 1};
  std::uint64_t release_threshold = 0;
};

void alloc_async(CUdeviceptr* out, std::size_t size, CUstream handle) {
  Stream& stream = stream_of(handle);
  at(out) = 0;
  if (size == 0) return;
  if (stream.capture != nullptr) {
    CUDA_MEM_ALLOC_NODE_PARAMS request{.bytesize = size};
    request.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    request.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, stream.context().device};
    submit(stream, plan_allocation(captured_graph(stream), stream.context(), request));
    *out = request.dptr;
    return;
  }
  refuse_unsafe_call();
  if (stream.legacy) refuse_implicit_join(stream.context());
  *out = allocate_for_program(stream.context(), Kind::kDevice, size).begin;
}

void free_async(CUdeviceptr address, CUstream handle) {
  Stream& stream = stream_of(handle);
  if (address == 0) return;
  if (stream.capture != nullptr) return submit(stream, plan_free(captured_graph(stream), address));
  Allocation& allocation = freeable(address);
  refuse_unsafe_call();
  free_allocation(allocation);
}

void create_pool(CUmemoryPool* out, const CUmemPoolProps* properties) {
  require(out != nullptr && at(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->handleTypes != 0) {
    not_simulated("A pool that is shared, or not on a device,");
  }
  gpu_of(properties->location.id);
  refuse_unsafe_call();
  auto& pool = create<Pool>();
  pool.device = properties->location.id;
  pool.give(out);
}

Pool& pool_of(CUmemoryPool handle) { return get<Pool>(handle, CUDA_ERROR_INVALID_VALUE); }
void trim_pool(CUmemoryPool handle) { pool_of(handle); }

void destroy_pool(CUmemoryPool handle) {
  require(!pool_of(handle).is_default);
  destroy(pool_of(handle));
}

// It is also the current pool, since cuDeviceSetMemPool is not simulated.
void get_default_pool(CUmemoryPool* out, CUdevice device) {
  static auto& pools = *new std::map<CUdevice, Pool*>;
  gpu_of(device);
  Pool*& pool = pools[device];
  if (pool == nullptr) {
    pool = &create<Pool>();
    pool->device = device;
    pool->is_default = true;
  }
  pool->give(out);
}

std::span<std::byte> setting_of(CUmemoryPool handle, CUmemPool_attribute attribute) {
  Pool& pool = pool_of(handle);
  const int index = attribute - CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES;
  require(index >= 0);
  if (attribute > CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) not_simulated("A pool's statistics");
  return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
             ? std::as_writable_bytes(std::span(&pool.release_threshold, 1))
             : std::as_writable_bytes(std::span(&pool.reuse_rules[index], 1));
}

void set_pool_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, const void* value) {
  require(value != nullptr);
  const std::span<std::byte> setting = setting_of(handle, attribute);
  std::memcpy(setting.data(), value, setting.size());
}

void get_pool_attribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* out) {
  require(out != nullptr);
  const std::span<std::byte> setting = setting_of(handle, attribute);
  std::memcpy(out, setting.data(), setting.size());
}

void alloc_from_pool(CUdeviceptr* out, std::size_t size, CUmemoryPool pool, CUstream stream) {
  if (pool_of(pool).device != stream_of(stream).context().device) {
    not_simulated("Allocating from another device's pool");
  }
  alloc_async(out, size, stream);
}

}  // namespace

SIMGPU_ENTRIES(cuMemAllocAsync, _ptsz, 11020, alloc_async);
SIMGPU_ENTRIES(cuMemFreeAsync, _ptsz, 11020, free_async);
SIMGPU_ENTRIES(cuMemAllocFromPoolAsync, _ptsz, 11020, alloc_from_pool);
SIMGPU_ENTRY(cuMemPoolCreate, 11020, create_pool);
SIMGPU_ENTRY(cuMemPoolDestroy, 11020, destroy_pool);
SIMGPU_ENTRY(cuMemPoolTrimTo, 11020, trim_pool);
SIMGPU_ENTRY(cuDeviceGetDefaultMemPool, 11020, get_default_pool);
SIMGPU_ENTRY(cuDeviceGetMemPool, 11020, get_default_pool);
SIMGPU_ENTRY(cuMemPoolGetAttribute, 11020, get_pool_attribute);
SIMGPU_ENTRY(cuMemPoolSetAttribute, 11020, set_pool_attribute);

}  // namespace simgpu
