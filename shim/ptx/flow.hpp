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
  std::array<std::uint32_t, 2> successors{};
  std::uint32_t count = 0;

  Statement statement() const;
  std::span<const std::uint32_t> next() const { return {successors.data(), count}; }
};

// The control flow of a body that read_module accepted. It starts at step 0.
std::vector<Step> control_flow(std::string_view body);

}  // namespace gpushim::ptx
