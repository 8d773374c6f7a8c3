#include "base/turn.hpp"

#include <fcntl.h>

#include "base/patience.hpp"

namespace gpushim {

Turn::Turn(Descriptor file, std::int64_t byte, std::chrono::milliseconds patience)
    : file_(std::move(file)), byte_(byte) {
  timed_out_ =
      !wait_until(patience, [&] { return set(F_WRLCK) || (errno != EAGAIN && errno != EACCES); });
}

// Closing is not enough if another thread has forked meanwhile.
Turn::~Turn() {
  if (file_) set(F_UNLCK);
}

bool Turn::set(short type) const {
  constexpr int kLockOpenFile = 37;  // F_OFD_SETLK, which glibc names from 2.20
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte_, .l_len = 1};
  return fcntl(*file_, kLockOpenFile, &range) == 0;
}

}  // namespace gpushim
