#pragma once

#include <cuda.h>

#include <memory>

#include "base/result.hpp"
#include "ptx/spill/interface.hpp"

// The global memory that stands for shared memory in spilled kernels: see ptx/spill/spill.hpp.
namespace gpushim::launch {

// All spilled kernels of a context draw on one pool, in any stream or graph, and the host takes no
// part. Each of their blocks fills a multiprocessor's shared memory or a large part of it, so few
// run at once.
struct SlabPool {
  ptx::SpillTable table;
  CUstream stream = nullptr;  // the shim's own, so a write waits for none of the program's work
};

struct SlabShape {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;

  friend auto operator<=>(const SlabShape&, const SlabShape&) = default;
};

// `context` must be current. The same object comes back for as long as the context lasts. An error
// is the driver's status.
Result<std::shared_ptr<const SlabPool>, int> slab_pool(CUcontext context, SlabShape shape);

bool is_alive(const SlabPool& pool, CUcontext context);

// Returns the driver's status once the bytes have arrived.
int write_now(const SlabPool& pool, CUdeviceptr to, std::string_view bytes);

// For a context that has ended, and has taken its pools with it.
void forget_slabs(CUcontext context);

}  // namespace gpushim::launch
