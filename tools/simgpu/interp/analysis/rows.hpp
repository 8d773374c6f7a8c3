#pragma once

#include "interp/code.hpp"

namespace simgpu::interp {

// Gives each slot its row of the frame. Compilers use a new register for every value, so registers
// that are never live together share a row, which keeps a warp within the processor's cache. One
// that may be read before it is written keeps a row of its own, which starts as poison.
void assign_rows(Code& code);

}  // namespace simgpu::interp
