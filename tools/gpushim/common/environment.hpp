#pragma once

#include <map>
#include <string>

#include "base/result.hpp"
#include "base/variable.hpp"

// The variables by which a command's children get the shim.
namespace gpushim::command {

using Variables = std::map<std::string, std::string>;

// The value of a list of paths with `path` put first.
std::string with_first(const std::string& name, const std::string& path);

// The libgpushim.so that was built or installed with this command.
Result<std::string> shim_path();

// The new values of the variables that preload it. Earlier preloads are kept.
Result<Variables> preload_variables();

void set_variables(const Variables& variables);

}  // namespace gpushim::command
