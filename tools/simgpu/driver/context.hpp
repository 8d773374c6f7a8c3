#pragma once

#include <map>

#include "simgpu/driver/objects.hpp"
#include "simgpu/machine/models.hpp"

namespace simgpu {

struct Context : Object {
  const Gpu& gpu() const;
  static unsigned long long new_id() {
    static unsigned long long last = 0;
    return ++last;
  }

  unsigned long long id = new_id();  // a reset changes it, although the handle stays
  CUdevice device = 0;
  unsigned flags = 0;
  bool primary = false;
  int references = 0;  // of a primary context
  bool active = true;
  CUresult sticky_error = CUDA_SUCCESS;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  std::map<CUlimit, std::size_t> limits{{CU_LIMIT_STACK_SIZE, 1024},
                                        {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                                        {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20}};
  std::set<const void*> peers;
};

void require_initialized();
const Gpu& gpu_of(CUdevice device);
int device_count();

Context& context_of(CUcontext handle);
// Null if this thread has none, or a destroyed one.
Context* find_current_context();
// These fail with the context's sticky error, if a kernel has left one.
Context& current_context();
Context& healthy(Context& context);

}  // namespace simgpu
