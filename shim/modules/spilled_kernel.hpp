#pragma once

#include <map>
#include <memory>

#include "launch/slabs.hpp"
#include "modules/loader.hpp"
#include "plan/apply_plan.hpp"

namespace gpushim::modules {

// A repaired kernel that may want more shared memory than one GPU has, and the copies of it that
// serve such launches. Its module's lock guards it.
struct SpilledKernel {
  struct Copy {
    std::shared_ptr<const launch::SlabPool> pool;  // no longer its context's once that has ended
    void* module = nullptr;
    void* function = nullptr;
  };

  ptx::SpillRoom room;
  launch::SlabShape slabs;
  std::uint64_t static_bytes = 0;
  std::uint64_t most_bytes = 0;     // static and dynamic, on the GPU that the program assumes
  std::uint64_t dynamic_limit = 0;  // as the program has set it
  std::optional<Result<plan::Candidate>> code;
  // By context and, for a kernel that reads it, the size of its dynamic memory.
  std::map<std::pair<CUcontext, std::uint64_t>, Copy> copies;

  // Whether the kernel itself cannot take such a launch.
  bool needs_copy(std::uint64_t dynamic_bytes) const {
    return static_bytes > kMostStaticSharedBytes || dynamic_bytes > real_dynamic_limit();
  }
  std::uint64_t real_dynamic_limit() const {
    return room.shared_bytes - std::min(static_bytes, room.shared_bytes);
  }
};

// Whether any module has one.
inline constinit std::atomic<bool> any_kernel_spilled{false};

}  // namespace gpushim::modules
