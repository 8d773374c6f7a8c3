#pragma once

#include "modules/registry.hpp"

// Which loaded code answers for a name: a pack's, the repaired module's, or none.
namespace gpushim::repair {

// A module or library in use by one call, with its module locked.
struct Access {
  std::shared_ptr<const modules::HandleInfo>
      known;  // null for a handle that the shim did not see made
  std::unique_lock<std::recursive_mutex> lock;
  void* handle = nullptr;
  bool as_module = true;
  modules::RepairedModule* repaired = nullptr;
  int status = 0;  // the real call's or the shim's, if there is no repaired module

  bool varies_by_gpu() const {
    return !as_module && known->module->health == modules::LoadedModule::Health::kUnfitOnSomeGpus;
  }
};

// These need a repaired module. Their error is the program's status, and has been recorded.
// `must_exist` puts a refusal off until the launch.
Result<modules::Held, int> kernel_holder(const api::Call& call, const Access& access,
                                         const std::string& name, bool must_exist);
Result<modules::Held, int> variable_holder(const api::Call& call, const Access& access,
                                           const std::string& name);
Result<void*, int> main_handle_of(const api::Call& call, const Access& access);
// Unset if the main handle can list them itself.
std::optional<std::vector<std::string>> kernels_behind(const Access& access);

// For a kernel that code which runs as it is does not have. Unset, with nothing recorded, if no
// pack is for it.
std::optional<Result<modules::Held, int>> missing_kernel_holder(const api::Call& call,
                                                                const Access& access,
                                                                const std::string& name);

// A runtime that loads eagerly asks for everything, and gives up if a kernel is missing.
bool loads_eagerly(const Access& access);

}  // namespace gpushim::repair
