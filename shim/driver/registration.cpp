#include "driver/registration.hpp"

#include "base/shared_state.hpp"

namespace gpushim::driver {
namespace {

// Only pointers into the program's files, as PyTorch registers 20,000 kernels at start-up.
struct FatBinary {
  const void* wrapper = nullptr;
  std::vector<std::pair<const void*, const char*>> kernels;
  std::shared_ptr<Unit> unit;  // made at the first failure
};

struct Registered {
  std::mutex mutex;
  std::unordered_map<const void*, FatBinary> by_handle;
};

}  // namespace

std::uint64_t register_fat_binary(api::Call& call) {
  const std::uint64_t handle = call.invoke_for_word();
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  state.by_handle[reinterpret_cast<const void*>(handle)] = {call.get<const void*>(0)};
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

std::shared_ptr<const Known> registered_kernel(const void* host_function) {
  auto& state = shared_state<Registered>();
  const std::lock_guard lock(state.mutex);
  for (auto& [handle, binary] : state.by_handle) {
    for (const auto& [function, name] : binary.kernels) {
      if (function != host_function) continue;
      if (!binary.unit) {
        binary.unit = std::make_shared<Unit>();
        binary.unit->source = Source::from_pointer(binary.wrapper, host_function);
      }
      return std::make_shared<const Known>(Known{.unit = binary.unit, .kernel = name});
    }
  }
  return nullptr;
}

}  // namespace gpushim::driver
