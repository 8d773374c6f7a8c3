#pragma once

#include <vector>

#include "ptx/lower/matrix/product.hpp"

// Which element of a matrix each register of a wmma fragment holds. The manual leaves that open,
// but programs rely on it, so these are the layouts that ptxas 12.9 gives each GPU.
namespace gpushim::ptx::matrix {

// How the GPU `sm` makes a wmma of mma.
struct Grid {
  Grid(const Instruction& in, int sm);

  Shape shape;
  bool quad_pairs;            // Volta's floating-point way: a chain of m8n8k4, and no tiles
  bool transposed;            // 8 by 32 is made of 16-row tiles as 32 by 8
  int halves, rows, columns;  // of 8 rows in a tile; and of tiles
};

// A line is a row or a column of the matrix, and a register holds neighbouring elements of one.
struct Offset {
  int line = 0, position = 0;
};

struct Layout {
  // Some bits of a lane's number, as a number of steps.
  struct LaneBits {
    int first, count;
    Offset step;
  };

  bool lines_are_rows = true;
  int height = 0, width = 0;
  std::vector<LaneBits> lanes;    // their sum is where a lane's elements start
  std::vector<Offset> registers;  // from there; without those that repeat others
};

// `bits` is the width of an element.
Layout accumulator_layout(const Grid& grid, int bits);
// On Volta it depends on whether the matrix is in memory `by_rows`.
Layout factor_layout(const Grid& grid, bool is_a, int bits, bool by_rows);

}  // namespace gpushim::ptx::matrix
