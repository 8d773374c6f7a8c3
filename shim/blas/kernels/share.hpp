#pragma once

#include "blas/kernels/elements.hpp"
#include "blas/kernels/kernel.hpp"

// A block's share of a Job, in the two kernels that multiply.
namespace gpushim::blas {

// A or B. A line is a row of A, or a column of B. The values have 64 bits.
struct Factor {
  Type type;
  Reading reading;
  Value start;  // the address of the block's first line, at its first k
  Value line_step, k_step, load_step, turn_step;
  Value lines;  // of the block's that the matrix has, in 32 bits

  // `line` has 32 bits.
  Value address(Writer& out, const Value& line, const Value& k) const;
};

struct Share {
  Share(Writer& out, const Kernel& kernel);

  Position corner;  // in d
  Value depth;      // of its part of k
  Factor a, b;
};

}  // namespace gpushim::blas
