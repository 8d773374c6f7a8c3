#include "hook/dispatch.hpp"

#include <cerrno>
#include <chrono>
#include <exception>

#include "blas/handlers.hpp"
#include "driver/failure.hpp"
#include "driver/handlers.hpp"
#include "hook/first_handle.hpp"
#include "hook/proc_address.hpp"
#include "trace/events.hpp"
#include "trace/settings.hpp"

namespace gpushim::hook {
namespace {

// A shim loaded after this one may pass a call that is being handled back through a wrapper.
thread_local bool handling_driver_call = false;

class DriverCallScope {
 public:
  explicit DriverCallScope(bool driver_call) : entered_(driver_call) {
    if (entered_) handling_driver_call = true;
  }
  ~DriverCallScope() {
    if (entered_) handling_driver_call = false;
  }

 private:
  bool entered_;
};

std::uint64_t forward_and_check(api::Call& call) { return blas::checked(call, call.invoke()); }

Way way_for(blas::Trigger trigger) {
  if (trigger == blas::Trigger::kScreenedSizes) return Way::kHandleRefusedSizes;
  return trigger == blas::Trigger::kWatchingMatmuls ? Way::kHandleAfterRefusal : Way::kHandle;
}

std::uint64_t run_handler(api::Call& call) {
  const bool driver_call = call.function().library() == api::Library::kDriver;
  if (driver_call && handling_driver_call && call.binding().real != nullptr) {
    return call.invoke_for_word();
  }
  const DriverCallScope scope(driver_call);
  if (!trace::settings().all_calls || !call.function().returns_status()) {
    return call.binding().handler(call);
  }
  const auto start = std::chrono::steady_clock::now();
  const std::uint64_t result = call.binding().handler(call);
  trace::record_call(call, static_cast<int>(result), std::chrono::steady_clock::now() - start);
  return result;
}

}  // namespace

bool configures_launch(api::Function function) {
  return function.plain_name().ends_with("CallConfiguration");
}

Treatment treatment_of(api::Function function, const void* real) {
  if (real == nullptr) return {Way::kHandle, driver::missing_function};
  const bool all_calls = trace::settings().all_calls;
  if (const api::Handler handler = proc_address_handler(function)) return {Way::kHandle, handler};
  if (const api::Handler handler = first_handle_handler(function, real))
    return {Way::kHandle, handler};
  if (const auto* row = driver::find_handler(function)) {
    const bool at_once = !row->only_when_watching || all_calls;
    return {at_once ? Way::kHandle : Way::kHandleWhenWatching, row->handler};
  }
  if (const auto gemm = blas::find_handler(function))
    return {all_calls ? Way::kHandle : way_for(gemm->trigger), gemm->handler};
  if (!function.returns_status() || configures_launch(function)) return {Way::kPass};
  // The short path does not keep float arguments for the trace.
  if (all_calls || function.takes_floats()) return {Way::kHandle, forward_and_check};
  return {Way::kCheck};
}

// A fault in the shim leaves the program with the real function's result.
extern "C" std::uint64_t gpushim_handle(api::Frame* frame) {
  api::Call call(*frame);
  const int errno_before = errno;
  std::uint64_t result = CUDA_ERROR_UNKNOWN;
  try {
    result = run_handler(call);
  } catch (const std::exception&) {
    if (call.binding().real != nullptr)
      result = call.invoked() ? call.result() : call.invoke_for_word();
  }
  errno = call.invoked() ? call.real_errno() : errno_before;
  return result;
}

extern "C" int gpushim_after_failure(api::Frame* frame, int status) {
  const int real_errno = errno;
  const api::Call call(*frame);
  if (!handling_driver_call) status = blas::checked(call, status);
  errno = real_errno;
  return status;
}

}  // namespace gpushim::hook
