#include "blas/refused_call.hpp"

#include <cstdlib>
#include <exception>
#include <mutex>

#include "base/own_stack.hpp"
#include "base/per_process.hpp"
#include "base/text.hpp"
#include "cache/failed_checks.hpp"
#include "explain/failure.hpp"
#include "real/objects.hpp"
#include "trace/repeats.hpp"
#include "trace/settings.hpp"

namespace gpushim::blas {
namespace {

// The last refusal that was left to the program's own fallback.
struct LeftToProgram {
  std::mutex mutex;
  std::vector<std::string> lines;
};

constinit PerProcess<LeftToProgram> left;

// The program may have had no fallback after all.
void explain_failed_exit(int exit_status, void* /*unused*/) try {
  LeftToProgram* kept = exit_status != 0 ? left.peek() : nullptr;
  if (kept == nullptr) return;
  const std::unique_lock lock(kept->mutex, std::try_to_lock);
  if (lock && !kept->lines.empty())
    with_stack_room([&] { trace::say(kept->lines[0], kept->lines); });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program is exiting.
}

void keep_for_exit(const plan::Diagnosis& words) {
  LeftToProgram& kept = left.get();
  const std::lock_guard lock(kept.mutex);
  if (kept.lines.empty()) on_exit(explain_failed_exit, nullptr);
  kept.lines = {words.message, fmt::format("Not repaired: {}", words.not_repaired)};
}

}  // namespace

RefusedCall::RefusedCall(const api::Call& call, int status, Origin origin,
                         plan::Diagnosis diagnosis, bool expected)
    : status_(status) {
  if (!trace::worth_recording(call, status, expected)) {
    counted_ = trace::omission_of(call, status, expected);
    return;
  }
  failure_ = explain::failure_of(call, status);
  // The wrong files in the process explain the refusal of a valid call better than its shape does.
  const plan::Cause found = failure_->diagnosis.cause;
  const bool wrong_files =
      found == plan::cause::kCublasMixedLibraries || found == plan::cause::kCublasWrongMajor;
  if (!wrong_files || diagnosis.cause != plan::cause::kCublasUnsupportedCall)
    failure_->diagnosis = std::move(diagnosis);
  failure_->expected = expected;
  failure_->inferred = origin == Origin::kInferred;
  if (origin != Origin::kUnasked) id_ = trace::record_failure(*failure_);
}

void RefusedCall::act(void (*record)(const trace::Action&), plan::Method method,
                      std::string_view detail) {
  record({failure_->function, id_, failure_->subject, failure_->diagnosis.cause, method,
          std::string(detail)});
}

void RefusedCall::repaired(plan::Method method, std::string_view detail,
                           const std::string& topic) noexcept try {
  if (!failure_) return trace::count_as_repaired(counted_);
  std::string account(detail);
  for (const Refusal& one : refusals_) {
    if (one.by_user) act(trace::record_refusal, one.method, one.reason);
    if (!one.by_user && one.method != method)
      account += fmt::format("; {}: {}", one.method, one.reason);
  }
  act(trace::record_repair, method, account);
  trace::say(fmt::format("GEMM{}{}", method, topic),
             {fmt::format("{} Repaired by {}.", failure_->diagnosis.message, method)});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the work is done.
}

void RefusedCall::refuse(plan::Method method, const std::string& reason, bool by_user) {
  if (!refusals_.empty() && refusals_.back().method == method) refusals_.pop_back();
  refusals_.push_back({method, reason, by_user});
}

int RefusedCall::fail() {
  if (!failure_) return status_;
  if (id_ == 0) id_ = trace::record_failure(*failure_);
  for (const Refusal& one : refusals_) act(trace::record_refusal, one.method, one.reason);
  if (!refusals_.empty()) failure_->diagnosis.not_repaired = refusals_.back().reason;
  explain::report_unrepaired(*failure_, id_);
  if (failure_->expected && !refusals_.empty()) keep_for_exit(failure_->diagnosis);
  return status_;
}

int reject_call(const api::Call& call, int status, RefusedCall::Origin origin,
                const Rejection& rejection, bool expected) {
  const char* name = call.function().name();
  if (rejection.kind == Rejection::Kind::kInvalid) {
    return RefusedCall(call, status, origin,
                       {plan::cause::kInvalidArgument,
                        fmt::format("{} was given a wrong argument: {}.", name, rejection.reason),
                        "Correct the call; the trace has all of its arguments."},
                       expected)
        .fail();
  }
  RefusedCall refused_call(
      call, status, origin,
      {plan::cause::kCublasUnsupportedCall,
       fmt::format("this cuBLAS does not serve a call of {} on this GPU.", name),
       "Turn that feature off in the program, or use a GPU and a cuBLAS that have it."},
      expected);
  refused_call.refuse({}, rejection.reason);
  return refused_call.fail();
}

std::optional<std::string> forbidden(const api::Call& call, plan::Method method) {
  if (trace::settings().repair == plan::Mode::kOff)
    return "Repairs are turned off by GPUSHIM_REPAIR=off.";
  if (const auto device = real::current_device()) {
    if (auto reason = plan::Skips{.failed = &cache::failed_families(*device)}.forbid(method))
      return reason;
  }
  const auto caller = real::object_at(call.caller());
  return trace::turned_off(method, {}, caller ? caller->path() : "");
}

std::string types_of(const Gemm& gemm) {
  return fmt::format("{}{} to {}", name_of(gemm.a.type),
                     gemm.b.type != gemm.a.type ? " and " + name_of(gemm.b.type) : "",
                     name_of(gemm.d.type));
}

plan::Diagnosis explain_refusal(const api::Call& call, const Gemm& gemm) {
  return {plan::cause::kCublasUnsupportedCall,
          fmt::format("{} has no kernel on this GPU for a valid {} ({}, {} x {} x {}).",
                      file_name(library_of(call).path), call.function().name(), types_of(gemm),
                      gemm.m, gemm.n, gemm.k),
          "cuBLAS itself may take another data type, or sizes and addresses that are multiples of "
          "16."};
}

plan::Diagnosis explain_old_library(const api::Call& call, std::string_view argument) {
  return {plan::cause::kCublasWrongMajor,
          fmt::format("{} was given a {} of cuBLAS 11 or later, but {} is cuBLAS 10.",
                      call.function().name(), argument, library_of(call).path),
          "Install the cuBLAS that the program was built for, or name its folder in "
          "GPUSHIM_LIBRARIES."};
}

std::optional<std::string> left_to_program(std::string_view did) {
  if (trace::settings().repair != plan::Mode::kSafe) return std::nullopt;
  return fmt::format(
      "the program {}, so it is taken to have its own fallback; GPUSHIM_REPAIR=all would serve "
      "this call",
      did);
}

bool has_own_fallback(const Gemm& gemm) { return !is_fp8(gemm.a.type); }

}  // namespace gpushim::blas
