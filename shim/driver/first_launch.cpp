#include "driver/first_launch.hpp"

#include "driver/failure.hpp"
#include "driver/registry.hpp"
#include "trace/run_notes.hpp"

namespace gpushim::driver {
namespace {

constinit std::atomic<bool> awaited{false};

}  // namespace

std::uint64_t initialize(api::Call& call) {
  const int status = checked(call, call.invoke());
  if (trace::note_start()) {
    awaited = true;
    watch_launches_for_now(true);
  }
  return status;
}

std::uint64_t after_launch(std::uint64_t status) {
  if (status == 0 && awaited.load(std::memory_order_relaxed) && awaited.exchange(false)) {
    watch_launches_for_now(false);
    trace::note_launch();
  }
  return status;
}

}  // namespace gpushim::driver
