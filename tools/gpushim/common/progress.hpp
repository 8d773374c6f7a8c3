#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace gpushim::command {

// A bar on standard error, if that is a terminal, with the time that is left. It is erased at the
// end. Anything else gets a line each minute.
class Progress {
 public:
  explicit Progress(std::size_t total);
  ~Progress();

  void advance(std::size_t amount) { add(amount, 0); }
  // For work that an earlier run did, which says nothing of how long the rest will take.
  void skip(std::size_t amount) { add(amount, amount); }
  // Prints a line above the bar.
  void tell(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;
  void add(std::size_t done, std::size_t skipped);

  std::mutex mutex_;
  const bool is_terminal_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point last_line_ = start_;
  const std::size_t total_;
  std::size_t done_ = 0;
  std::size_t skipped_ = 0;
  std::string shown_;
};

}  // namespace gpushim::command
