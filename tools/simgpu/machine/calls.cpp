#include "simgpu/machine/calls.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {

int injected_status(std::string_view name) {
  static auto& counts = *new std::vector<unsigned long>(settings().failures.size());
  int status = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const InjectedFailure& failure = settings().failures[i];
    if (failure.call != name && failure.call != base_name(name)) continue;
    if (++counts[i] == failure.nth || failure.nth == 0) status = failure.status;
  }
  return status;
}

void log_call(std::string_view name, int status, std::string_view notes) {
  if (settings().log.empty()) return;
  static const int file =
      open(settings().log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  const std::string line = fmt::format("{} {}{}\n", name, status, notes);
  if (write(file, line.data(), line.size()) < 0)
    warn(fmt::format("cannot write {}", settings().log));
}

}  // namespace simgpu
