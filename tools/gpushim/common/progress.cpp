#include "common/progress.hpp"

#include <unistd.h>

#include <cmath>

#include "common/output.hpp"

namespace gpushim::command {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

// Empty until there is enough to go by.
std::string time_left_words(std::chrono::duration<double> spent, double done, double left) {
  if (spent < std::chrono::seconds(10) || done < left / 200) return {};
  const auto minutes = static_cast<std::size_t>(std::lround(spent.count() / done * left / 60));
  return minutes == 0 ? ", under a minute left" : ", about " + counted(minutes, "minute") + " left";
}

}  // namespace

Progress::Progress(std::size_t total) : is_terminal_(isatty(STDERR_FILENO) != 0), total_(total) {
  add(0, 0);
}

Progress::~Progress() {
  if (!shown_.empty()) std::fputs(kEraseLine, stderr);
}

void Progress::tell(const std::string& line) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(shown_, {}).empty()) std::fputs(kEraseLine, stderr);
  print_line(line, stderr);
}

void Progress::add(std::size_t done, std::size_t skipped) {
  constexpr std::size_t kWidth = 40;
  const std::lock_guard lock(mutex_);
  if (total_ == 0) return;
  done_ = std::min(done_ + done, total_);
  skipped_ = std::min(skipped_ + skipped, done_);
  const Clock::time_point now = Clock::now();
  const std::string words = fmt::format(
      "{:3}%{}", 100 * done_ / total_,
      done_ == total_ ? "" : time_left_words(now - start_, done_ - skipped_, total_ - done_));
  if (!is_terminal_) {
    if (now - last_line_ < std::chrono::minutes(1)) return;
    last_line_ = now;
    return print_line(fmt::format("gpushim: at {}", trim(words)), stderr);
  }
  if (std::exchange(shown_, words) == words) return;
  std::string bar(kWidth * done_ / total_, '#');
  bar.resize(kWidth, '.');
  std::fprintf(stderr, "%s[%s] %s", kEraseLine, bar.c_str(), words.c_str());
}

}  // namespace gpushim::command
