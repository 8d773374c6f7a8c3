#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace gpushim {

// Asks `done` until it says yes or the time is up. A blocking call could be ended only by a signal,
// and signals are the program's.
template <typename Test>
bool wait_until(std::chrono::milliseconds patience, Test done) {
  constexpr std::chrono::microseconds kShortestNap(200);
  constexpr std::chrono::microseconds kLongestNap(20'000);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto nap = kShortestNap; !done(); nap = std::min(nap + nap / 4, kLongestNap)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(nap);
  }
  return true;
}

}  // namespace gpushim
