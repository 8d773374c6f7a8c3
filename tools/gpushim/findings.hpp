#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "traces.hpp"

namespace gpushim::command {

// All failures with one explanation.
struct Problem {
  std::string cause;
  std::string message;
  std::string advice;
  std::string api;  // of the first
  std::string status;
  std::string time;
  std::string kernel;
  std::string file;
  std::uint64_t count = 0;
  std::uint64_t repaired = 0;
  std::set<std::string> methods;
  std::set<std::string> seen_again_at;
};

struct Refusal {
  std::string kernel;  // empty if the whole repair was refused
  std::string reason;
  friend auto operator<=>(const Refusal&, const Refusal&) = default;
};

// What some traces amount to.
struct Findings {
  Paths traces;
  std::set<std::string> programs;
  std::set<std::string> machines;
  std::vector<Problem> problems;  // earliest first
  std::set<std::string> changes;  // made without any call having failed
  std::set<Refusal> refusals;
  std::uint64_t expected = 0;
  std::uint64_t omitted = 0;  // failures that were only counted
  std::uint64_t broken_lines = 0;

  std::uint64_t repaired() const;
  std::uint64_t unrepaired() const;
};

Result<Findings> gather(const Paths& traces);

}  // namespace gpushim::command
