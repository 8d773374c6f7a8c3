#pragma once

#include "driver/registry.hpp"

// Which loaded code answers for a name: a pack's, the stand-in's, or none.
namespace gpushim::driver {

// A module or library in use by one call, with its unit locked.
struct Access {
  std::shared_ptr<const Known> known;  // null for a handle that the shim did not see made
  std::unique_lock<std::recursive_mutex> lock;
  void* handle = nullptr;
  bool as_module = true;
  StandIn* stand_in = nullptr;
  int status = 0;  // the real call's or the shim's, if there is no stand-in

  bool roams() const {
    return !as_module && known->unit->health == Unit::Health::kTroubledOnSomeGpus;
  }
};

// These need a stand-in. Their error is the program's status, and has been recorded.
// `must_exist` puts a refusal off until the launch.
Result<Held, int> kernel_holder(const api::Call& call, const Access& access,
                                const std::string& name, bool must_exist);
Result<Held, int> variable_holder(const api::Call& call, const Access& access,
                                  const std::string& name);
Result<void*, int> anchor_of(const api::Call& call, const Access& access);
// Unset if the anchor can list them itself.
std::optional<std::vector<std::string>> kernels_behind(const Access& access);

// For a kernel that code which runs as it is does not have. Unset, with nothing recorded, if no
// pack is for it.
std::optional<Result<Held, int>> missing_kernel_holder(const api::Call& call, const Access& access,
                                                       const std::string& name);

// A runtime that loads eagerly asks for everything, and gives up if a kernel is missing.
bool loads_eagerly(const Access& access);

}  // namespace gpushim::driver
