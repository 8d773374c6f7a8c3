#pragma once

#include <ctime>
#include <string>

// The traces in a folder, by their names and ages.
namespace gpushim::trace {

// "YYYYMMDD-HHMMSS-PID.jsonl", with "-ATTEMPT" before the dot after the first attempt.
std::string trace_name(std::time_t time, int pid, int attempt);

// Removes this user's traces that are too old or too many. See docs/internals/production.md.
void prune_traces(const std::string& folder, std::time_t now);

}  // namespace gpushim::trace
