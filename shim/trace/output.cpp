#include "trace/output.hpp"

#include <cerrno>
#include <csignal>
#include <ctime>

#include "base/files.hpp"

namespace gpushim::trace {

bool write_quietly(int descriptor, std::string_view text, std::optional<std::uint64_t> offset) {
  sigset_t raised;
  sigset_t before;
  sigemptyset(&raised);
  sigaddset(&raised, SIGPIPE);
  sigaddset(&raised, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &raised, &before);
  const bool written = write_all(descriptor, text, offset);
  const int error = errno;
  if (!written && (error == EPIPE || error == EFBIG)) {
    const timespec at_once{};
    sigdelset(&raised, error == EPIPE ? SIGXFSZ : SIGPIPE);
    sigtimedwait(&raised, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return written;
}

}  // namespace gpushim::trace
