#include "hook/wrapper_choice.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "blas/handlers.hpp"
#include "calls/handlers.hpp"
#include "calls/missing_function.hpp"
#include "explain/last_launches.hpp"
#include "modules/registry.hpp"
#include "plan/libraries.hpp"
#include "real/objects.hpp"
#include "trace/settings.hpp"

namespace gpushim::hook {

namespace {

std::uint64_t forward_and_check(api::Call& call) { return blas::checked(call, call.invoke()); }

Wrapper wrapper_for(blas::Trigger trigger) {
  if (trigger == blas::Trigger::kRefusedSizes) return Wrapper::kHandleRefusedSizes;
  return trigger == blas::Trigger::kPlaceholder ? Wrapper::kHandlePlaceholder : Wrapper::kHandle;
}

// Descriptors are made for every product, so they go unwatched where no exchange can come.
bool makes_handle(api::Function function, const void* real) {
  const auto matches = [&](const char* pattern) {
    return pattern != nullptr && fnmatch(pattern, function.name(), 0) == 0;
  };
  // Any cuBLAS may be bound to the wrong libcublasLt.
  return function.returns_status() &&
         std::ranges::any_of(plan::row_of(function.library()).first_calls, matches) &&
         (function.library() == api::Library::kCublas || may_be_exchanged(function, real));
}

}  // namespace

bool may_be_exchanged(api::Function function, const void* real) {
  const plan::LibraryRow& row = plan::row_of(function.library());
  const auto object = row.serving.empty() ? std::nullopt : real::object_at(real);
  if (!object || (row.dropping != Version{} && object->major_version() != row.dropping.major))
    return false;
  const auto devices = real::devices();
  return devices.empty() || std::ranges::any_of(devices, [](const real::Device& device) {
           return assumed_sm(device) < plan::kLowestSmOfAllReleases;
         });
}

// With no memory to read the settings, a function must still get its handler.
bool traces_all_calls() try { return trace::settings().all_calls; } catch (const std::exception&) {
  return false;
}

int assumed_sm(const real::Device& device) {
  return std::min(device.sm, trace::settings().pretend_sm.value_or(device.sm));
}

bool is_get_proc_address(api::Function function) {
  return function.plain_name().starts_with("cuGetProcAddress");
}

bool configures_launch(api::Function function) {
  return function.plain_name().ends_with("CallConfiguration");
}

WrapperChoice choose_wrapper(api::Function function, const void* real) {
  if (real == nullptr) return {Wrapper::kHandle, calls::missing_function};
  const bool all_calls = traces_all_calls();
  if (all_calls) tracing_all_calls = true;
  if (is_get_proc_address(function) || makes_handle(function, real)) return {Wrapper::kHandle};
  const auto* row = calls::find_handler(function);
  if (const auto slot = explain::launched_slot(function)) {
    if (all_calls) modules::watch_launches();
    // A graph's launch has no handler, and keeps to the healthy path while kernels are watched.
    const api::Handler otherwise = all_calls ? forward_and_check : nullptr;
    return {*slot == 0 ? Wrapper::kLaunchOfFirst : Wrapper::kLaunchOfSecond,
            row != nullptr ? row->handler : otherwise};
  }
  if (row != nullptr) {
    const bool at_once = !row->only_when_watching || all_calls;
    return {at_once ? Wrapper::kHandle : Wrapper::kHandleWhenWatching, row->handler};
  }
  if (api::is_only_forwarded(function.library())) return {Wrapper::kPass};
  if (const auto gemm = blas::find_handler(function))
    return {all_calls ? Wrapper::kHandle : wrapper_for(gemm->trigger), gemm->handler};
  if (!function.returns_status() || configures_launch(function)) return {Wrapper::kPass};
  // The short path does not keep float arguments for the trace.
  if (all_calls || function.takes_floats()) return {Wrapper::kHandle, forward_and_check};
  return {Wrapper::kCheck};
}

}  // namespace gpushim::hook
