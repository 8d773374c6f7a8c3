#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/lower/emitter.hpp"

// Below, lane 4g+t of a warp is member t of quad g.
namespace gpushim::ptx::matrix {

using Fragment = std::vector<std::string>;

// An mma of any shape but the f16 m8n8k4. In all of them a register of A holds a piece of row g
// and a register of B a piece of column g, t says which piece, and the lane's results are columns
// 2t and 2t+1 of row g. So shapes differ only in how many registers they have, and since any order
// of k serves if A and B share it, a product splits or widens without moving data between lanes.
struct Product {
  std::string_view d_type, a_type, b_type, c_type;
  std::string_view operation;  // the rounding of f64, or the `and` or `xor` of b1
  bool saturates = false;
  int halves = 1;  // 2 if it has row g+8 too
  Fragment d, a, b, c;
  // Laid out as `a`. If there is one, an element of A counts only where this is not zero.
  Fragment present;

  int depth() const { return static_cast<int>(b.size()); }
  const std::string& a_at(int half, int step) const { return a[step * halves + half]; }
};

// The width of a matrix element; 0 for a type that is not lowered.
int element_bits(std::string_view type);

struct Shape {
  int m = 0, n = 0, k = 0;
};
// From the modifier such as m16n8k16; zeros if there is none.
Shape shape_of(const Instruction& in);

// A copy of `values` in scratch registers, which unlike literals and typed registers fit anywhere.
Fragment copied(const Fragment& values, int bits, Emitter& out);
// Between pairs of f16 and twice as many f32.
Fragment unpack_f16(const Fragment& pairs, Emitter& out);
void pack_f16(const Fragment& pairs, const Fragment& values, Emitter& out);
// Sets #r_lane, before shuffles.
void begin_exchange(Emitter& out);
// What `value`, of 32 bits, is in `lane`.
std::string from_lane(std::string_view value, std::string_view lane, Emitter& out);

// Among two lanes whose numbers differ in `bit`, the first gets both values of `first`, and the
// second both of `second`: as `first` the first lane's, and as `second` the second's.
void swap_between_lanes(std::string& first, std::string& second, int bit, Emitter& out);

// The product of a well-formed mma that is best done in a grid: see factors.hpp.
std::optional<Product> read_grid_member(const Instruction& in, Emitter& out);

// Whether it is a well-formed ldmatrix of 16-bit elements.
bool is_plain_load(const Instruction& in, Emitter& out);
// What an ldmatrix reads.
struct Rows {
  std::string address;  // a register with a shared address in each lane
  int offset = 0;
  bool transposed = false;

  bool operator==(const Rows&) const = default;
};
// Loads one register as that ldmatrix would. After begin_exchange.
void load_word(const std::string& to, const Rows& rows, std::size_t matrix, Emitter& out);
// The 32-bit shared address of the row that the lane names in an ldmatrix or stmatrix. It may be no
// address at all in the lanes that name none.
std::string row_address(const Instruction& in, std::string_view operand, Emitter& out);

// Between the layouts of m8n8k4's accumulators, either way, on pairs of f16. After begin_exchange.
Fragment in_other_quad_pair_layout(const Fragment& pairs, Emitter& out);

// The dense form of `kept`, which is laid out as the sparse A of `product`.
Fragment expand_sparse(const Product& product, const Fragment& kept, std::string_view metadata,
                       int selector, Emitter& out);
// Sets #p_not_finite in every lane if any lane's B has an infinity or a NaN.
void test_finite(const Product& product, Emitter& out);

}  // namespace gpushim::ptx::matrix
