#pragma once

#include <array>

#include "blas/kernels/kernel.hpp"
#include "blas/kernels/writer.hpp"

// With any multiplier, a warp of the tiled GEMM stands 8 by 4, and each thread has the sums of runs
// of 4 rows and 4 columns. A tensor core does not mind which lines it is given, so each thread
// reads those that bring the right sums to the right lanes.
namespace gpushim::blas {

inline constexpr int kRun = 4;

// A function of the lane's number, by what each of its bits adds.
using LaneWeights = std::array<int, 5>;

struct Seating {
  LaneWeights row, column;      // of its first sum
  LaneWeights a_line, b_line;   // the first that it reads
  LaneWeights cell;             // along k
  int a_lines, b_lines, cells;  // it reads so many lines for a run, and the warp so many cells
};

struct MultiplierRow {
  Writer::Target target;
  int cell_depth;  // the neighbouring k of one line that a thread gives it
  int padding;     // in cells, which keeps the lanes' accesses in different banks of shared memory
  Seating seating;
};

const MultiplierRow& row_of(Multiplier multiplier);

// For the multipliers that work within a thread.
void add_product(Writer& out, const Kernel& kernel, const Value& sum, const Value& a,
                 const Value& b);
// `a` and `b` have what a thread has read for all its runs. `sums` is by column, then row.
void add_products(Writer& out, const Kernel& kernel, const std::vector<Values>& sums,
                  const Values& a, const Values& b);

}  // namespace gpushim::blas
