#pragma once

#include <chrono>
#include <cstdint>

#include "base/descriptor.hpp"

namespace gpushim {

// One byte of a file, locked against other threads and processes if that could be had in time.
// The lock ends with its holder.
class Turn {
 public:
  Turn() = default;
  Turn(Descriptor file, std::int64_t byte, std::chrono::milliseconds patience);
  Turn(Turn&&) = default;
  ~Turn();

  const Descriptor& file() const { return file_; }
  // Another still holds the lock. False on a file system that has no locks.
  bool timed_out() const { return timed_out_; }

 private:
  bool set(short type) const;

  Descriptor file_;
  std::int64_t byte_ = 0;
  bool timed_out_ = false;
};

}  // namespace gpushim
