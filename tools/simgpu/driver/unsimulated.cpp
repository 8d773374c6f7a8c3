// The driver's functions that are not simulated.

#include "simgpu/machine/unsimulated.hpp"

#include <algorithm>

#include "simgpu/driver/entry.hpp"
#include "simgpu/machine/calls.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

int refuse(const char* name) {
  say_not_simulated(base_name(name));
  log_call(name, CUDA_ERROR_NOT_SUPPORTED, "");
  return CUDA_ERROR_NOT_SUPPORTED;
}

struct Unsimulated {
  std::string_view name;
  int major;
  int (*function)();
};

}  // namespace

#include "unsimulated.inc"

// The table does not say which export a version stands for, so a look-up gets none of them.
void* unsimulated_function(std::string_view name) {
#undef SIMGPU_STATUS_FUNCTION
#undef SIMGPU_OTHER_FUNCTION
#define SIMGPU_STATUS_FUNCTION(name, since) {#name, since, [] { return refuse(#name); }},
#define SIMGPU_OTHER_FUNCTION(name, since)
  static constexpr Unsimulated kRows[] = {
#include "unsimulated.inc"
  };
  const auto* row = std::ranges::find(kRows, name, &Unsimulated::name);
  const bool exists =
      row != std::end(kRows) && name == base_name(name) && row->major <= settings().driver.major;
  return exists ? reinterpret_cast<void*>(row->function) : nullptr;
}

}  // namespace simgpu
