#pragma once

#include <string>
#include <vector>

namespace gpushim::command {

inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

// Runs the command, passes signals on to it, and returns its exit status as a shell would give it.
// Signals stay blocked afterwards, so that not even a closed pipe costs the caller that status.
int supervise(std::vector<std::string> command);

}  // namespace gpushim::command
