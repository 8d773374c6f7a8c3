#include "calls/unchecked_launch.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/no_cancellation.hpp"
#include "calls/failed_launch.hpp"
#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "launch/site.hpp"
#include "modules/registry.hpp"
#include "plan/statuses.hpp"
#include "real/objects.hpp"

namespace gpushim::calls {
namespace {

// The thread that launched must hear of it. So must the first to wait, which may be another.
[[gnu::tls_model("initial-exec")]] constinit thread_local int uncollected_here = 0;
constinit std::atomic<int> uncollected_anywhere{0};

// Empty if the shim does not know the code.
std::string host_file_of(const api::Call& call) {
  const std::string_view name = call.function().plain_name();
  if (name == "cuLibraryLoadData")
    return modules::Source::from_pointer(call.get<const void*>(1), call.caller()).host_file();
  const auto* kind = std::ranges::find(launch::kLaunchCalls, name, &launch::LaunchCall::name);
  const auto site =
      kind != launch::kLaunchCalls.end() ? launch::read_launch_site(call, *kind) : std::nullopt;
  const auto known = modules::registry().find(site ? site->kernel : call.get<const void*>(1));
  return known ? known->module->source.host_file() : "";
}

// A script's binding hands it every status.
bool comes_from_script(const api::Call& call) {
  const auto caller = real::object_at(call.caller());
  return caller && file_name(caller->loader_name).starts_with("libffi");
}

// The code that nvcc 13 writes for <<<>>> drops the status of this look-up too.
bool is_part_of_launch(api::Function function) {
  return is_launch(function) || function.plain_name() == "__cudaGetKernel";
}

bool is_refused_launch(const api::Call& call, int status) {
  const bool in_runtime = call.function().library() == api::Library::kRuntime;
  if (!plan::is_image_error(status) && status != CUDA_ERROR_NOT_FOUND) return false;
  if (!is_part_of_launch(call.function()) && !ends_a_hidden_launch(call)) return false;
  return !comes_from_script(call) && !modules::is_nvidia_caller(call.caller()) &&
         capability::has_heard_altered(in_runtime ? modules::file_behind(call.caller())
                                                  : host_file_of(call));
}

bool collects_error(api::Function function, int status) {
  return plan::reads_last_error(function) ||
         (function.library() == api::Library::kRuntime && status == uncollected_here &&
          !is_part_of_launch(function));
}

void explain_failed_wait(const api::Call& call, int status) try {
  trace::Failure failure = explain::failure_of(call, status);
  failure.diagnosis = {
      plan::cause::kCapabilityAltered,
      fmt::format("{} fails too, since the program did not check the launch that was refused, and "
                  "would go on with a result that was never computed.",
                  call.function().name()),
      "It may have chosen that kernel for the compute capability that gpushim reported. With "
      "GPUSHIM_REPAIR=off it sees the true one."};
  explain::report_unrepaired(failure, trace::record_failure(failure));
} catch (const std::exception&) {
  trace::note_lost_failure();
}

}  // namespace

void follow_refused_launches(const api::Call& call, int status) noexcept {
  if (!capability::any_capability_altered()) return;
  bool refused = is_launch(call.function());
  try {
    refused = is_refused_launch(call, status);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): any failed launch then counts.
  }
  if (refused) {
    uncollected_anywhere = uncollected_here = status;
    modules::watch_launches();
  } else if (uncollected_here != 0 && collects_error(call.function(), status)) {
    uncollected_anywhere = uncollected_here = 0;
  }
}

bool waits_for_stream(api::Function function) {
  // A copy to pageable memory waits even if it is called asynchronous.
  constexpr auto kWaits = std::to_array<std::string_view>(
      {"cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuStreamQuery",
       "cuEventQuery", "cuMemcpyDtoH", "cuMemcpyAtoH", "cuMemcpy2D", "cuMemcpy3D", "cuMemcpyAsync",
       "cuMemcpyBatchAsync"});
  const std::string_view name = function.plain_name();
  return name == "cuMemcpy" ||
         std::ranges::any_of(kWaits, [&](std::string_view wait) { return name.starts_with(wait); });
}

std::uint64_t wait_for_stream(api::Call& call) {
  const int status = call.invoke();
  if (status == 0 && uncollected_here == 0 &&
      uncollected_anywhere.load(std::memory_order_relaxed) == 0)
    return 0;
  const NoCancellation scope;
  if (status != 0 || modules::is_nvidia_caller(call.caller()))
    return explain::checked(call, status);
  const int other = uncollected_anywhere.exchange(0);
  const int refusal = uncollected_here != 0 ? std::exchange(uncollected_here, 0) : other;
  if (refusal != 0) explain_failed_wait(call, refusal);
  return refusal;
}

}  // namespace gpushim::calls
