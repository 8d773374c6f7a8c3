// ldmatrix, stmatrix and movmatrix on 8 by 8 matrices of 16-bit elements.
#include <set>

#include "ptx/lower/matrix/product.hpp"
#include "ptx/lower/matrix/rewrites.hpp"

namespace gpushim::ptx::matrix {
namespace {

// Sets #r_row and #r_word to the pair of elements that the lane moves. In a transposition, quads
// 2i and 2i+1 take a row each of the 2 by 2 block that they share, and swap_in_block finishes it.
void choose_word(bool transposed, Emitter& out) {
  out.emit(transposed ? R"(
    bfe.u32 #r_odd, #r_lane, 2, 1;
    and.b32 #r_row, #r_lane, 3;
    mad.lo.u32 #r_row, #r_row, 2, #r_odd;
    shr.u32 #r_word, #r_lane, 3;
    setp.ne.u32 #p_odd, #r_odd, 0;
    selp.b32 #r_select, 0x3276, 0x5410, #p_odd;)"
                      : R"(
    shr.u32 #r_row, #r_lane, 2;
    and.b32 #r_word, #r_lane, 3;)");
}

void swap_in_block(std::string_view to, std::string_view from, Emitter& out) {
  out.emit(R"(
    shfl.sync.bfly.b32 #r_other, $from, 4, 31, -1;
    prmt.b32 $to, $from, #r_other, #r_select;)",
           {{"to", to}, {"from", from}});
}

// Sets #r_at to where the lane's word of matrix `index` is.
void locate_word(std::string_view rows, std::size_t index, Emitter& out) {
  out.emit(R"(
    add.u32 #r_from, #r_row, $first;
    shfl.sync.idx.b32 #r_at, $rows, #r_from, 31, -1;
    mad.lo.u32 #r_at, #r_word, 4, #r_at;)",
           {{"rows", rows}, {"first", 8 * index}});
}

Fragment matrices(const Instruction& in, std::size_t operand, Emitter& out) {
  return out.elements(out.operand(operand), in.has("x4") ? 4 : in.has("x2") ? 2 : 1);
}

}  // namespace

std::string row_address(const Instruction& in, std::string_view operand, Emitter& out) {
  if (in.has("shared*")) return out.address(operand, 32);
  std::string shared = out.fresh('r');
  out.emit("cvta.to.shared.u64 #d_shared, $generic;\ncvt.u32.u64 $shared, #d_shared;",
           {{"generic", out.address(operand, 64)}, {"shared", shared}});
  return shared;
}

bool is_plain_load(const Instruction& in, Emitter& out) {
  const Fragment results = matrices(in, 0, out);
  row_address(in, out.operand(1), out);
  return in.has("b16") && in.has("m8n8") && !out.is_refused() &&
         std::set(results.begin(), results.end()).size() == results.size();
}

void load_word(const std::string& to, const Rows& rows, std::size_t matrix, Emitter& out) {
  choose_word(rows.transposed, out);
  locate_word(rows.address, matrix, out);
  out.emit("ld.shared.b32 $to, [#r_at+$offset];",
           {{"to", rows.transposed ? "#r_pair" : to}, {"offset", rows.offset}});
  if (rows.transposed) swap_in_block(to, "#r_pair", out);
}

void load_matrix(const Instruction& in, Emitter& out) {
  const Fragment results = matrices(in, 0, out);
  const Rows rows{row_address(in, out.operand(1), out), 0, in.has("trans")};
  begin_exchange(out);
  for (std::size_t i = 0; i < results.size(); ++i) load_word(results[i], rows, i, out);
}

void store_matrix(const Instruction& in, Emitter& out) {
  const Fragment values = copied(matrices(in, 1, out), 32, out);
  const std::string rows = row_address(in, out.operand(0), out);
  const bool transposed = in.has("trans");
  begin_exchange(out);
  choose_word(transposed, out);
  for (std::size_t i = 0; i < values.size(); ++i) {
    locate_word(rows, i, out);
    if (transposed) swap_in_block(values[i], values[i], out);
    out.emit({"st.shared.b32", {"[#r_at]", values[i]}});
  }
  // The original is one step of the whole warp, so any lane may read the matrix next.
  out.emit("bar.warp.sync -1;");
}

void transpose_matrix(const Instruction& /*in*/, Emitter& out) {
  begin_exchange(out);
  choose_word(true, out);
  out.emit("mad.lo.u32 #r_from, #r_row, 4, #r_word;");
  swap_in_block(out.operand(0), from_lane(out.operand(1), "#r_from", out), out);
}

}  // namespace gpushim::ptx::matrix
