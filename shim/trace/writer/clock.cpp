#include "trace/writer/clock.hpp"

#include <chrono>

#include "base/text.hpp"

namespace gpushim::trace {
namespace {

std::time_t coarse_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec;
}

}  // namespace

// gmtime_r takes a lock, which a child of fork may inherit held.
std::string utc_text(std::time_t time) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds moment{chrono::seconds(time)};
  const auto day = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(moment - day);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count());
}

bool PacedCount::is_due(Pace pace) const {
  return (total_ - tried_) * pace.share >= tried_ || coarse_seconds() - tried_at_ >= pace.seconds;
}

void PacedCount::mark_saved() {
  saved_ = total_;
  put_off();
}

void PacedCount::put_off() {
  tried_ = total_;
  tried_at_ = coarse_seconds();
}

}  // namespace gpushim::trace
