#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace gpushim::command {

// Runs `work` in a child process, which may load a driver, crash or hang without harm to this one.
// Returns what the child wrote to standard output and error. Call it before starting any thread.
Result<std::string> in_child(const std::function<void()>& work);

// For `work`: becomes the command, found by PATH. Returns only on failure, having printed why.
void become(std::vector<std::string> command);

// The null-ended list that exec takes. It points into `words`.
std::vector<char*> argument_list(std::vector<std::string>& words);

}  // namespace gpushim::command
