#include "calls/failed_launch.hpp"

#include <algorithm>
#include <array>

#include "old_runtime/old_driver.hpp"
#include "real/objects.hpp"
#include "repair/holders.hpp"

namespace gpushim::calls {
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
  auto known = modules::registry().find(call.get<const void*>(1));
  if (!known)
    known = std::make_shared<const modules::HandleInfo>(
        modules::HandleInfo{std::make_shared<modules::LoadedModule>()});
  const auto caller = real::object_at(call.caller());
  return !repair::loads_eagerly({known}) && caller && old_runtime::has_static_runtime(*caller);
}

}  // namespace gpushim::calls
