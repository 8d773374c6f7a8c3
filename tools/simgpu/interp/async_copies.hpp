#pragma once

#include <algorithm>
#include <vector>

#include "interp/bits.hpp"

namespace simgpu::interp {

// The copies that one thread has started. Each reaches memory as late as the ISA allows, so that
// a missing wait shows.
class AsyncCopies {
 public:
  u64 started() const { return completed_ + pending_.size(); }
  void start(std::byte* destination, std::vector<std::byte> bytes) {
    pending_.push_back({destination, std::move(bytes)});
  }
  void commit() { group_ends_.push_back(started()); }

  // Completes all but the latest `spared` groups.
  void wait(u64 spared) {
    if (group_ends_.size() <= spared) return;
    const auto first_spared = group_ends_.end() - static_cast<i64>(spared);
    complete(first_spared[-1]);
    group_ends_.erase(group_ends_.begin(), first_spared);
  }

  // Completes the first `count` copies that were ever started.
  void complete(u64 count) {
    auto copy = pending_.begin();
    for (; completed_ < count; ++completed_, ++copy)
      std::ranges::copy(copy->bytes, copy->destination);
    pending_.erase(pending_.begin(), copy);
  }

 private:
  struct Copy {
    std::byte* destination;
    std::vector<std::byte> bytes;
  };
  std::vector<Copy> pending_;
  std::vector<u64> group_ends_;
  u64 completed_ = 0;
};

}  // namespace simgpu::interp
