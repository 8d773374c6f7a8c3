#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ptx/scanner.hpp"

namespace gpushim::ptx {

// An instruction and those that can run next. An index past the last step is the function's end.
struct Step {
  std::string_view text;  // empty for an entry of a branch table
  bool may_wait = false;
  std::array<std::uint32_t, 2> successors{};
  std::uint32_t count = 0;

  Statement statement() const;
  std::span<const std::uint32_t> next() const { return {successors.data(), count}; }
};

// Whether an instruction is one that locks or barriers are made of.
bool may_wait(const Statement& statement);

// The control flow of a body that read_module accepted. It starts at step 0.
std::vector<Step> control_flow(std::string_view body);

// Ways from `start` back to it, each with `start` first: the shortest for each side of the first
// branch. At most `reach` steps are searched for each.
std::vector<std::vector<std::size_t>> loops_through(const std::vector<Step>& steps,
                                                    std::size_t start, std::size_t reach);

}  // namespace gpushim::ptx
