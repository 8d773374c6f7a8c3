#include "modules/registration.hpp"

#include <set>

#include "base/shared_state.hpp"
#include "modules/replacements.hpp"

namespace gpushim::modules {
namespace {

// Only pointers into the program's files, as PyTorch registers 20,000 kernels at start-up.
struct FatBinary {
  const image::Wrapper* wrapper = nullptr;
  const void* runtime = nullptr;  // its __cudaRegisterFatBinary
  std::vector<std::pair<const void*, const char*>> kernels;
  std::shared_ptr<LoadedModule> module;  // made at the first failure
};

struct Registered {
  std::mutex mutex;
  std::unordered_map<const void*, FatBinary> by_handle;
  std::set<const void*> old_runtimes;  // that have started, each by its __cudaRegisterFatBinary
};

}  // namespace

bool goes_to_started_old_runtime(const api::Call& call) {
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  return state.old_runtimes.contains(call.binding().real);
}

std::uint64_t register_fat_binary(api::Call& call) {
  const auto* wrapper = call.get<const image::Wrapper*>(0);
  const std::uint64_t handle = call.invoke_for_word();
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  state.by_handle[reinterpret_cast<const void*>(handle)] = {wrapper, call.binding().real};
  return handle;
}

std::uint64_t register_function(api::Call& call) {
  const std::uint64_t result = call.invoke_for_word();
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  state.by_handle[call.get<const void*>(0)].kernels.emplace_back(call.get<const void*>(1),
                                                                 call.get<const char*>(3));
  return result;
}

std::uint64_t unregister_fat_binary(api::Call& call) {
  {
    auto& state = shared_state<Registered>();
    const std::lock_guard lock(state.mutex);
    state.by_handle.erase(call.get<const void*>(0));
  }
  return call.invoke_for_word();
}

std::vector<const image::Wrapper*> start_shared_runtime(const real::Object& runtime) {
  const void* registrar = runtime.symbols().find("__cudaRegisterFatBinary");
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  state.old_runtimes.insert(registrar);
  std::vector<const image::Wrapper*> wrappers;
  for (const auto& [handle, binary] : state.by_handle) {
    if (binary.runtime == registrar) wrappers.push_back(binary.wrapper);
  }
  std::ranges::sort(wrappers);
  return wrappers;
}

std::shared_ptr<const HandleInfo> registered_kernel(const void* host_function) {
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  for (auto& [handle, binary] : state.by_handle) {
    for (const auto& [function, name] : binary.kernels) {
      if (function != host_function) continue;
      if (!binary.module) {
        binary.module = std::make_shared<LoadedModule>();
        binary.module->source = Source::from_pointer(original_of(binary.wrapper), host_function);
      }
      return std::make_shared<const HandleInfo>(
          HandleInfo{.module = binary.module, .kernel = name});
    }
  }
  return nullptr;
}

}  // namespace gpushim::modules
