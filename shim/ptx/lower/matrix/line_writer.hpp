#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/lower/dialect.hpp"
#include "ptx/lower/matrix/straight_line.hpp"
#include "ptx/lower/registers.hpp"

namespace gpushim::ptx::matrix {

struct Gathered {
  std::string text;
  bool is_slow = false;  // whether it has products without tensor cores
};

// The line with its plain mma and ldmatrix replaced, as a block whose own names start with
// `prefix`. Nothing if it has none.
std::optional<Gathered> write_line(std::vector<Node> line, const Mentions& mentions,
                                   const Dialect& dialect, const Registers& registers,
                                   std::string_view prefix);

}  // namespace gpushim::ptx::matrix
