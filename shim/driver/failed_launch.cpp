#include "driver/failed_launch.hpp"

#include <algorithm>
#include <array>

#include "driver/holders.hpp"
#include "driver/old_driver.hpp"
#include "real/objects.hpp"

namespace gpushim::driver {
namespace {

// The steps from a fat binary to a kernel in the runtimes of CUDA 12 and 13. After the first, each
// takes the handle that the one before gave as its second argument.
constexpr auto kRuntimeLookUps = std::to_array<std::string_view>(
    {"cuLibraryLoadData", "cuLibraryGetModule", "cuModuleGetFunction", "cuLibraryGetKernel",
     "cuKernelGetFunction"});

}  // namespace

bool is_launch(api::Function function) {
  const std::string_view name = function.plain_name();
  return name.find("Launch") != name.npos && name.find("Host") == name.npos;
}

bool ends_a_hidden_launch(const api::Call& call) {
  if (std::ranges::count(kRuntimeLookUps, call.function().plain_name()) == 0) return false;
  auto known = registry().find(call.get<const void*>(1));
  if (!known) known = std::make_shared<const Known>(Known{std::make_shared<Unit>()});
  const auto caller = real::object_at(call.caller());
  return !loads_eagerly({known}) && caller && has_static_runtime(*caller);
}

}  // namespace gpushim::driver
