#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <utility>

namespace gpushim {

// Owns an open file. Closing it leaves errno alone. Its number is never that of a standard stream
// which the program has closed and may still write to.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    const int error = errno;
    if (number_ >= 0) close(number_);
    errno = error;
  }

  explicit operator bool() const { return number_ >= 0; }
  int operator*() const { return number_; }
  // Leaves it open.
  int release() { return std::exchange(number_, -1); }

  std::optional<struct stat> status() const;
  // All of a regular file, unless it has more than `most` bytes.
  std::optional<std::string> content(std::size_t most) const;

 private:
  int number_ = -1;
};

}  // namespace gpushim
