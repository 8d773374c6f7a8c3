#include "explain/history.hpp"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "base/per_process.hpp"
#include "plan/statuses.hpp"

namespace gpushim::explain {
namespace {

constexpr std::size_t kRecentFailures = 64;

struct Recent {
  pthread_t thread;
  api::Library library;
  std::vector<const void*> backtrace;
  Root root;
};

struct History {
  std::mutex mutex;
  std::deque<Recent> recent;  // newest first
  std::map<int, Root> by_status;
};

constinit PerProcess<History> history;

}  // namespace

void remember(const trace::Failure& failure, trace::EventId id) {
  const Root root{failure.first.value_or(trace::Earlier{id, failure.function.name()}),
                  failure.diagnosis, failure.expected};
  const api::Library library = failure.function.library();
  History& state = history.get();
  const std::lock_guard lock(state.mutex);
  state.recent.push_front({pthread_self(), library, failure.backtrace, root});
  if (state.recent.size() > kRecentFailures) state.recent.pop_back();
  const bool cuda = library == api::Library::kDriver || library == api::Library::kRuntime;
  if (cuda && !failure.expected) state.by_status.insert_or_assign(failure.status, root);
}

// The healthy path keeps no record of calls in progress, but a backtrace shows them.
std::optional<Root> failure_beneath(const api::Call& call) {
  const auto is_beneath = [&](const Recent& earlier) {
    return earlier.thread == pthread_self() && earlier.library != call.function().library() &&
           std::ranges::count(earlier.backtrace, call.caller()) > 0;
  };
  History& state = history.get();
  const std::lock_guard lock(state.mutex);
  const auto found = std::ranges::find_if(state.recent, is_beneath);
  if (found == state.recent.end()) return std::nullopt;
  Root root = found->root;
  std::erase_if(state.recent, is_beneath);
  return root;
}

std::optional<Root> latest_failure_with(int status) {
  History& state = history.get();
  const std::lock_guard lock(state.mutex);
  const auto found = state.by_status.find(status);
  return found != state.by_status.end() ? std::optional(found->second) : std::nullopt;
}

void forget_kernel_faults() {
  History* state = history.peek();
  if (state == nullptr) return;
  const std::lock_guard lock(state->mutex);
  std::erase_if(state->by_status, [](const auto& entry) {
    return entry.second.diagnosis.cause == plan::cause::kKernelFault;
  });
}

bool follow_last_error(api::Function function, int status, bool expected) {
  static thread_local constinit int left_by_probe = 0;
  if (function.library() != api::Library::kRuntime) return false;
  if (plan::reads_last_error(function)) return status == left_by_probe;
  left_by_probe = expected ? status : 0;
  return false;
}

}  // namespace gpushim::explain
