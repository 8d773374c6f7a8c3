#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>

namespace gpushim::command {

// A bar on standard error, if that is a terminal. It is erased at the end.
class Progress {
 public:
  explicit Progress(std::size_t total) : total_(total) { advance(0); }
  ~Progress() {
    if (percent_ != SIZE_MAX) std::fputs("\r\033[K", stderr);
  }

  void advance(std::size_t amount) {
    constexpr std::size_t kWidth = 40;
    const std::lock_guard lock(mutex_);
    done_ += amount;
    if (!shown_ || total_ == 0 || 100 * done_ / total_ == percent_) return;
    percent_ = 100 * done_ / total_;
    std::string bar(kWidth * done_ / total_, '#');
    bar.resize(kWidth, '.');
    std::fprintf(stderr, "\r[%s] %3zu%%", bar.c_str(), percent_);
  }

 private:
  std::mutex mutex_;
  bool shown_ = isatty(STDERR_FILENO) != 0;
  std::size_t total_;
  std::size_t done_ = 0;
  std::size_t percent_ = SIZE_MAX;  // that the bar shows
};

}  // namespace gpushim::command
