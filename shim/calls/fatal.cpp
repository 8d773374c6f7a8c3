#include "calls/fatal.hpp"

#include <cstdlib>

#include "calls/failed_launch.hpp"
#include "modules/source.hpp"
#include "plan/statuses.hpp"
#include "trace/events.hpp"
#include "trace/old_numbers.hpp"
#include "trace/settings.hpp"

namespace gpushim::calls {

void stop_if_fatal(const api::Call& call, int status) noexcept {
  const api::Function function = call.function();
  bool fatal = false;
  try {
    fatal = trace::settings().fatal_launches && function.returns_status() &&
            !plan::is_expected(function, trace::in_todays_numbers(call, status)) &&
            !modules::is_nvidia_caller(call.caller()) &&
            (is_launch(function) || ends_a_hidden_launch(call));
    if (!fatal) return;
    trace::finish_trace();
    trace::say("fatal", {fmt::format("aborting, as GPUSHIM_FATAL=launch asks: {} failed with {}.",
                                     function.name(), status)});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): only the message is lost.
  }
  if (fatal) std::abort();
}

}  // namespace gpushim::calls
