#pragma once

#include <string>
#include <vector>

namespace gpushim::trace {

enum class Level { kQuiet, kNormal, kDebug };

// Prints a message on standard error, unless this process has printed one with the same key.
// Control characters in the lines are escaped.
void print_once(const std::string& key, const std::vector<std::string>& lines);
void print(const std::vector<std::string>& lines);
// print(), up to a cap for the process.
void print_debug(const std::string& line);

}  // namespace gpushim::trace
