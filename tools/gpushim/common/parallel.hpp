#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "toolchain/processors.hpp"

namespace gpushim::command {

// Calls work(0) to work(count - 1) on `jobs` threads; with 0, on one for each usable processor.
template <typename Work>
void in_parallel(std::size_t count, unsigned jobs, Work work) {
  if (jobs == 0) jobs = toolchain::usable_processors();
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min<std::size_t>(jobs, count));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    });
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace gpushim::command
