#include "launch/slabs.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/per_process.hpp"
#include "real/context_identity.hpp"
#include "real/driver.hpp"

namespace gpushim::launch {
namespace {

struct ContextPools {
  real::ContextIdentity identity;
  std::map<SlabShape, std::shared_ptr<const SlabPool>> by_shape;
};

struct AllPools {
  std::mutex mutex;
  std::map<CUcontext, ContextPools> contexts;
};

constinit PerProcess<AllPools> all_pools;

Result<std::shared_ptr<const SlabPool>, int> make_pool(SlabShape shape) {
  const auto pool = std::make_shared<SlabPool>();
  const std::string free_locks(shape.count * sizeof(std::uint32_t), '\0');
  const std::uint64_t slabs_bytes = shape.count * shape.bytes;
  CUdeviceptr start = 0;
  if (const int status = real::driver("cuMemAlloc_v2", &start, free_locks.size() + slabs_bytes))
    return status;
  pool->table = {start + slabs_bytes, start, shape.count, shape.bytes};
  int status = real::driver("cuStreamCreate", &pool->stream, CU_STREAM_NON_BLOCKING);
  if (status == 0) status = write_now(*pool, pool->table.locks, free_locks);
  if (status == 0) return std::shared_ptr<const SlabPool>(pool);
  if (pool->stream != nullptr) real::driver("cuStreamDestroy_v2", pool->stream);
  real::driver("cuMemFree_v2", start);
  return status;
}

}  // namespace

Result<std::shared_ptr<const SlabPool>, int> slab_pool(CUcontext context, SlabShape shape) {
  AllPools& all = all_pools.get();
  const std::lock_guard lock(all.mutex);
  auto pools = all.contexts.find(context);
  if (pools == all.contexts.end() || !pools->second.identity.is(context)) {
    const auto identity = real::ContextIdentity::of(context);
    if (!identity) return int{CUDA_ERROR_OUT_OF_MEMORY};
    pools = all.contexts.insert_or_assign(context, ContextPools{*identity}).first;
  }
  std::shared_ptr<const SlabPool>& known = pools->second.by_shape[shape];
  if (known) return known;
  auto made = make_pool(shape);
  if (made) known = *made;
  return made;
}

bool is_alive(const SlabPool& pool, CUcontext context) {
  AllPools& all = all_pools.get();
  const std::lock_guard lock(all.mutex);
  const auto pools = all.contexts.find(context);
  return pools != all.contexts.end() && pools->second.identity.is(context) &&
         std::ranges::any_of(pools->second.by_shape,
                             [&](const auto& one) { return one.second.get() == &pool; });
}

int write_now(const SlabPool& pool, CUdeviceptr to, std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too.
  const int status =
      real::driver("cuMemcpyHtoDAsync_v2", to, bytes.data(), bytes.size(), pool.stream);
  return status == 0 ? real::driver("cuStreamSynchronize", pool.stream) : status;
}

void forget_slabs(CUcontext context) {
  AllPools* all = all_pools.peek();
  if (all == nullptr) return;
  const std::lock_guard lock(all->mutex);
  all->contexts.erase(context);
}

}  // namespace gpushim::launch
