#pragma once

#include <vector>

#include "interp/decoder.hpp"

// Matrices spread over the registers of a warp, for mma and wmma.
namespace simgpu::interp {

struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
};

Shape take_shape(Decoder& d, std::string_view choices);

// Row by row. Doubles hold every element type exactly.
using Matrix = std::vector<double>;

struct Fragment {
  Type type;
  unsigned rows = 0;
  unsigned columns = 0;
  unsigned elements = 0;        // in each lane
  std::vector<unsigned> cells;  // where element i of a lane lies: cells[lane * elements + i]
  unsigned first_operand = 0;
  unsigned padding = 0;  // bits below an element within its field

  unsigned per_register() const { return type.width >= 32 ? 1 : 32 / type.width; }
  // Takes the instruction's next operand as this fragment's registers.
  void bind(Decoder& d, std::vector<Operand>& operands, bool written);
  u64 get(const Team& team, unsigned lane, unsigned element) const;
  void set(const Team& team, unsigned lane, unsigned element, u64 bits) const;
  // Where a cell is held more than once, the first copy counts.
  Matrix read(const Team& team) const;
};

// The layout of all but Volta's products. The matrix is cut into bands of `band` rows, and a band
// into tiles of 8 rows, taken down and then across. In a tile each row belongs to four lanes, each
// with `run` neighbouring elements.
Fragment tiled_fragment(const Type& type, unsigned rows, unsigned columns, unsigned run,
                        unsigned band);
// A multiplicand's run fills a register. B is laid out as its transpose, n by k.
Fragment multiplicand_fragment(const Type& type, unsigned rows, unsigned columns,
                               unsigned band = 16);
Fragment accumulator_fragment(const Type& type, const Shape& shape);

// Volta makes four products of 8 by 8 at once, each in a quad of the low and one of the high
// half-warp. These fragments are the four matrices, stacked.
Fragment quad_pair_multiplicand(const Type& type, unsigned k, bool lane_holds_all_k);
Fragment quad_pair_accumulator(const Type& type);

// D = A B + C, for one product or for several whose matrices are stacked.
struct Product {
  Shape shape;
  Fragment d, a, b, c;
  bool saturate = false;
  bool exclusive_or = false;  // in place of multiplication, for single bits
  Rounding rounding = Rounding::kNearestEven;

  // Takes .satfinite, the rounding and the bit operation, and the operands d, a, b and c.
  std::vector<Operand> bind(Decoder& decoder);
  // A sparse product leaves out the cells of `left` that are `skipped`.
  void multiply(const Team& team, const Matrix& left, const Matrix& right,
                const std::vector<bool>& skipped = {}) const;
};

void emit_for_whole_warp(Decoder& d, std::vector<Operand> operands,
                         std::function<void(Warp&, const Team&)> run);

}  // namespace simgpu::interp
