#include "toolchain/early_start.hpp"

#include <fcntl.h>

#include "base/files.hpp"
#include "base/patience.hpp"
#include "base/text.hpp"
#include "libraries/file.hpp"

namespace gpushim::toolchain {
namespace {

Descriptor reopened(const Descriptor& file, int flags) {
  return Descriptor(open(fmt::format("/proc/self/fd/{}", *file).c_str(), flags | O_CLOEXEC));
}

// A lease is granted only to the sole descriptor, and older kernels do not count a memfd's own.
Descriptor leased_file(std::string_view content) {
  Descriptor file = reopened(memory_file(), O_WRONLY);
  const bool ready = file && write_all(*file, content) && fcntl(*file, F_SETLEASE, F_WRLCK) == 0;
  return ready ? std::move(file) : Descriptor();
}

}  // namespace

std::optional<EarlyStart> EarlyStart::of(std::vector<std::string> command) {
  Descriptor first = leased_file(std::string(16, '\0'));
  const Descriptor second = leased_file({});
  const Descriptor nothing = memory_file();
  if (!first || !second || !nothing) return std::nullopt;
  // Not the child's own descriptor, so that the file behind the path can be changed.
  command.push_back(fmt::format("{}/fd/{}", libraries::real_path("/proc/self"), *first));
  auto process = Subprocess::start(command, *nothing);
  if (!process) return std::nullopt;
  EarlyStart made(std::move(first), *std::move(process));
  // This closes the first file, which ends its lease.
  if (!made.await_opening() || dup3(*second, *made.input_, O_CLOEXEC) < 0) return std::nullopt;
  return made;
}

bool EarlyStart::await_opening() {
  const auto is_opening = [&] { return fcntl(*input_, F_GETLEASE) != F_WRLCK; };
  wait_until(std::chrono::seconds(5), [&] { return is_opening() || has_ended(); });
  return is_opening() && !has_ended();
}

bool EarlyStart::give(std::string_view input) {
  return await_opening() && write_all(*input_, input) && fcntl(*input_, F_SETLEASE, F_UNLCK) == 0;
}

}  // namespace gpushim::toolchain
