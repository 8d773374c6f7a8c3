#pragma once

#include <optional>
#include <string_view>

#include "ptx/lower/matrix/line_writer.hpp"

namespace gpushim::ptx::matrix {

// Replaces a function's plain mma that the GPU's own shapes cannot make, many at a time. The rules
// replace what is left. Nothing if there are none. `registers` has those of the head, and is left
// as it was. Once the body has grown by `room` bytes, the rest is copied.
std::optional<Gathered> gather_products(std::string_view head, std::string_view body,
                                        bool is_kernel, const Dialect& dialect,
                                        Registers& registers, std::size_t room);

}  // namespace gpushim::ptx::matrix
