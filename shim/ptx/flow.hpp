#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "ptx/scanner.hpp"

namespace gpushim::ptx {

// An instruction and those that can run next. An index past the last step is the function's end.
struct Step {
  Statement statement;
  std::vector<std::size_t> next;
};

// The control flow of a body that read_module accepted. It starts at step 0.
std::vector<Step> control_flow(std::string_view body);

// Ways from `start` back to it, each with `start` first: the shortest for each side of the first
// branch. At most `reach` steps are searched for each.
std::vector<std::vector<std::size_t>> loops_through(const std::vector<Step>& steps,
                                                    std::size_t start, std::size_t reach);

}  // namespace gpushim::ptx
