#pragma once

#include <functional>

#include "blas/kernels/elements.hpp"
#include "blas/kernels/kernel.hpp"

// The kernels' bodies, and what they share.
namespace gpushim::blas {

std::string ptx_of(const Kernel& kernel);

// These two return the bytes of shared memory that they use.
int write_multiply(Writer& out, const Kernel& kernel);
int write_copy(Writer& out, const Kernel& kernel);
void write_finish(Writer& out, const Kernel& kernel);

// Gives the sum for an element of d: by its number in the square, column by column, or its place.
using SumSource = std::function<Value(const Value& number, const Position& position)>;
// The block's threads turn a square of sums into elements of d.
void finish_square(Writer& out, const Kernel& kernel, const Position& corner, int side,
                   const SumSource& sum_at);

Position block_start(Writer& out, int tile);
// A 64-bit value and a 32-bit one.
Value plus(Writer& out, const Value& wide, const Value& narrow);
// In 32 bits, how far the parameter at offset `extent` lies beyond `start`, up to `most`.
Value remaining(Writer& out, std::size_t extent, const Value& start, int most);

}  // namespace gpushim::blas
