#pragma once

#include <cstdint>
#include <ctime>
#include <string>

namespace gpushim::trace {

// "2026-01-31T23:59:59", in UTC.
std::string utc_text(std::time_t time);

// A count that is saved from time to time. The shim has no thread, so only counting can save it.
class PacedCount {
 public:
  // It is saved once it has grown by one part in `share`, or after `seconds`.
  struct Pace {
    std::uint64_t share;
    std::time_t seconds;
  };

  void add(std::uint64_t more) { total_ += more; }
  std::uint64_t unsaved() const { return total_ - saved_; }
  bool is_due(Pace pace) const;
  void mark_saved();
  // It could not be saved, and is not due again until it has grown as if it had been.
  void put_off();

 private:
  std::uint64_t total_ = 0;
  std::uint64_t saved_ = 0;
  std::uint64_t tried_ = 0;
  std::time_t tried_at_ = 0;
};

}  // namespace gpushim::trace
