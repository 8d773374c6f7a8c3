#pragma once

#include <functional>

#include "blas/kernels/elements.hpp"
#include "blas/kernels/kernel.hpp"

// The kernels' bodies, and what they share.
namespace gpushim::blas {

std::string ptx_of(const Kernel& kernel);

// These three return the bytes of shared memory that they use.
int write_tiled(Writer& out, const Kernel& kernel);
int write_thin(Writer& out, const Kernel& kernel);
int write_copy(Writer& out, const Kernel& kernel);
void write_finish(Writer& out, const Kernel& kernel);

// Gives the sum for an element of d: by its number in the block, column by column, or its place.
using SumSource = std::function<Value(const Value& number, const Position& position)>;
// The threads turn a block of sums into elements of d. `rows` divides their number.
void finish_block(Writer& out, const Kernel& kernel, const Position& corner, int rows, int columns,
                  const SumSource& sum_at);

Position block_start(Writer& out, const Kernel& kernel);
// A 64-bit value and a 32-bit one.
Value plus(Writer& out, const Value& wide, const Value& narrow);
// In 32 bits, how far the parameter at offset `extent` lies beyond `start`, up to `most`.
Value remaining(Writer& out, std::size_t extent, const Value& start, int most);

}  // namespace gpushim::blas
