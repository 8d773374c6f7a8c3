#pragma once

#include <atomic>

// What a worker and its children have done. It lies in a file, which outlives a kill, and soak.py
// reads it as an array of numbers.
struct Score {
  std::atomic<long> calls;
  std::atomic<long> failures_begun;
  std::atomic<long> failures_ended;
  std::atomic<long> wrong;  // results that the program must not see, and children that did not end
  std::atomic<long> early_kilobytes;
  std::atomic<long> late_kilobytes;
};

// About 500 calls: a module that needs repair and then a healthy one under the same handles,
// their launches, and calls that fail. With `may_go_unrepaired`, an error is right too.
void run_round(Score& score, long number, bool may_go_unrepaired);
