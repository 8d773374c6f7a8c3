// The f16 m8n8k4 without tensor cores: each lane fetches the rows and columns of its own results.
#include "ptx/lower/matrix/product.hpp"
#include "ptx/lower/matrix/rewrites.hpp"

namespace gpushim::ptx::matrix {
namespace {

// Swaps the roles of a quad's four lanes and of the four f16 in each.
Fragment transposed_in_quad(const Fragment& pairs, Emitter& out) {
  out.emit(R"(
    and.b32 #r_select, #r_lane, 3;
    mad.lo.u32 #r_select, #r_select, 0x22, 0x10;)");
  Fragment picked;
  for (int member = 0; member < 4; ++member) {
    out.emit("and.b32 #r_from, #r_lane, 28;\nor.b32 #r_from, #r_from, $t;", {{"t", member}});
    const std::string low = from_lane(pairs[0], "#r_from", out);
    picked.push_back(from_lane(pairs[1], "#r_from", out));
    out.emit({"prmt.b32", {picked.back(), low, picked.back(), "#r_select"}});
  }
  for (const int i : {0, 2})
    out.emit({"prmt.b32", {picked[i], picked[i], picked[i + 1], "0x5410"}});
  return {picked[0], picked[2]};
}

// The lane of this m8n8k4 that has row or column `index`, plus the bits `mask` of the lane's own
// number. Bit 4 of a lane's number is bit 2 of an index.
std::string lane_of_line(int index, int mask, Emitter& out) {
  std::string lane = out.fresh('r');
  out.emit("and.b32 $lane, #r_lane, $kept;\nor.b32 $lane, $lane, $bits;",
           {{"lane", lane}, {"kept", 12 | mask}, {"bits", index % 4 + index / 4 * 16}});
  return lane;
}

Fragment fetch_line(const Fragment& pairs, const std::string& lane, Emitter& out) {
  return unpack_f16({from_lane(pairs[0], lane, out), from_lane(pairs[1], lane, out)}, out);
}

}  // namespace

// An f16 accumulator has a row in each lane, and an f32 one two rows of four.
Fragment in_other_quad_pair_layout(const Fragment& pairs, Emitter& out) {
  out.emit("and.b32 #r_second, #r_lane, 2;\nsetp.ne.u32 #p_second, #r_second, 0;");
  Fragment moved;
  for (int pair = 0; pair < 4; ++pair) {
    const std::string lane = lane_of_line(pair % 2 * 2, 17, out);
    const std::string first = from_lane(pairs[pair & 2], lane, out);
    moved.push_back(from_lane(pairs[pair | 1], lane, out));
    out.emit({"selp.b32", {moved.back(), moved.back(), first, "#p_second"}});
  }
  return moved;
}

void multiply_quad_pairs(const Instruction& in, Emitter& out) {
  const std::vector<std::string_view> types = in.types();
  const std::string_view a_layout = in.find("row|col");
  if (types.size() != 4 || types[1] != "f16" || (types[0] == "f16" && types[3] != "f16")) {
    return out.refuse(kUnknownForm);
  }
  const bool wide = types[0] != "f16";
  const bool c_is_packed = types[3] == "f16";
  const Fragment d = out.elements(out.operand(0), wide ? 8 : 4);
  Fragment a = out.elements(out.operand(1), 2);
  Fragment b = out.elements(out.operand(2), 2);
  Fragment sums = out.elements(out.operand(3), c_is_packed ? 4 : 8);
  if (call_shared_copy(in, kMostInPlace, out)) return;

  out.note_slow(kSlowProduct);
  begin_exchange(out);
  for (Fragment* source : {&a, &b, &sums}) *source = copied(*source, 32, out);
  if (a_layout == "col") a = transposed_in_quad(a, out);
  const bool b_is_row = a_layout == "row" ? !in.has("col") : in.has("row");
  if (b_is_row) b = transposed_in_quad(b, out);
  if (c_is_packed) sums = unpack_f16(wide ? in_other_quad_pair_layout(sums, out) : sums, out);

  Fragment rows[2], columns[8];
  for (int i = 0; i < 8; ++i) {
    Fragment& row = rows[wide ? i / 2 % 2 : 0];
    Fragment& column = columns[wide ? i & 5 : i];
    if (row.empty()) row = wide ? fetch_line(a, lane_of_line(i, 17, out), out) : unpack_f16(a, out);
    if (column.empty()) column = fetch_line(b, lane_of_line(i, wide ? 2 : 0, out), out);
    for (std::size_t k = 0; k < row.size(); ++k)
      out.emit({"fma.rn.f32", {sums[i], row[k], column[k], sums[i]}});
    if (wide) out.emit({"mov.b32", {d[i], sums[i]}});
  }
  if (!wide) pack_f16(d, sums, out);
}

}  // namespace gpushim::ptx::matrix
