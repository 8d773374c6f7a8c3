#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace gpushim::command {

// Calls work(0) to work(count - 1) on `jobs` threads; with 0, on one for each usable processor.
template <typename Work>
void in_parallel(std::size_t count, unsigned jobs, Work work) {
  cpu_set_t usable{};
  if (jobs == 0) jobs = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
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
