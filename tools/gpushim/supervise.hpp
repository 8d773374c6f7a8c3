#pragma once

#include <string>
#include <vector>

namespace gpushim::command {

inline constexpr int kCannotExecute = 126;
inline constexpr int kNotFound = 127;

// Runs the command, passes signals on to it, and returns its exit status as a shell would give it.
int supervise(std::vector<std::string> command);

}  // namespace gpushim::command
