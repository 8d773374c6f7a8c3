#pragma once

#include <functional>

#include "toolchain/subprocess.hpp"

// Starting nvdisasm is most of the time that a kernel takes to lift. So a helper process keeps a
// few started on spare processors, for whichever kernel comes next: see docs/internals/cache.md.
namespace gpushim::toolchain {

struct StandbyRequest {
  std::vector<std::string> command;  // without the input's path
  std::string_view input;
  std::int64_t patience_ms = 0;
  std::size_t longest_log = 0;
};

// What run_subprocess() would give. Unset if that is to be called instead, as it is until
// allow_standby() has named the command, and for a result that `is_whole` rejects.
std::optional<Result<Finished>> run_on_standby(
    const StandbyRequest& request, const std::function<bool(const Finished&)>& is_whole);

// For a command that has worked. Only the shim may call it, since the helper is its own file.
void allow_standby(const std::vector<std::string>& command);

// The helper is started with a socket for its standard input.
bool is_standby_helper();
[[noreturn]] void serve_standby();

}  // namespace gpushim::toolchain
