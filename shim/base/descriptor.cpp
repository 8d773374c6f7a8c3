#include "base/descriptor.hpp"

#include <fcntl.h>

namespace gpushim {

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0 || number > STDERR_FILENO) return;
  Descriptor low;
  low.number_ = std::exchange(number_, fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

std::optional<struct stat> Descriptor::status() const {
  struct stat status{};
  return fstat(number_, &status) == 0 ? std::optional(status) : std::nullopt;
}

// Not mapped: a file that shrinks meanwhile would kill the program with SIGBUS.
std::optional<std::string> Descriptor::content(std::size_t most) const {
  const auto file = status();
  if (!file || !S_ISREG(file->st_mode) || std::cmp_greater(file->st_size, most))
    return std::nullopt;
  std::string bytes(file->st_size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(number_, &bytes[done], bytes.size() - done, done);
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    if (count > 0) done += count;
  }
  return bytes;
}

}  // namespace gpushim
