// Products without tensor cores: each lane fetches the rows and columns of its own results.
#include "ptx/lower/matrix/product.hpp"
#include "ptx/lower/matrix/rewrites.hpp"

namespace gpushim::ptx::matrix {
namespace {

constexpr std::string_view kSlow = "mma";

// The factors in `packed`, as multiply_add takes them.
Fragment factors(const std::string& packed, std::string_view type, Emitter& out) {
  if (type == "f16") return unpack_f16({packed}, out);
  if (type != "bf16") return {packed};
  Fragment pair = {out.fresh('r'), out.fresh('r')};
  out.emit({"shl.b32", {pair[0], packed, "16"}});
  out.emit({"and.b32", {pair[1], packed, "0xffff0000"}});
  return pair;
}

Fragment fetch(const std::string& packed, std::string_view type, std::string_view lane,
               Emitter& out) {
  if (type != "f64") return factors(from_lane(packed, lane, out), type, out);
  const std::string whole = out.fresh('d');
  out.emit({"mov.b64", {"{#r_low,#r_high}", packed}});
  const Fragment words = {from_lane("#r_low", lane, out), from_lane("#r_high", lane, out)};
  out.emit({"mov.b64", {whole, braced(words)}});
  return {whole};
}

// A template that adds $a times $b to $sum.
std::string multiply_add(const Product& p) {
  if (p.a_type == "b1") {
    return fmt::format(
        "{}.b32 #r_bits, $a, $b;\npopc.b32 #r_bits, #r_bits;\nadd.s32 $sum, $sum, #r_bits;",
        p.operation);
  }
  const std::string opcode =
      p.d_type == "s32"   ? fmt::format("dp4a.{}32.{}32", p.a_type[0], p.b_type[0])
      : p.d_type == "f64" ? fmt::format("fma.{}.f64", p.operation.empty() ? "rn" : p.operation)
                          : "fma.rn.f32";
  return opcode + " $sum, $a, $b, $sum;";
}

void add_dot_product(std::string_view step, const std::string& sum, const Fragment& row,
                     const Fragment& column, Emitter& out, const Fragment& present = {}) {
  for (std::size_t k = 0; k < row.size(); ++k) {
    if (!present.empty()) out.emit({"setp.ne.b32", {"#p_present", present[k], "0"}});
    out.emit(step, {{"sum", sum}, {"a", row[k]}, {"b", column[k]}});
  }
}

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

void accumulate_scalar(const Product& product, const Fragment& sums, Emitter& out) {
  // A sparse product comes here with `present` only for the rare B that is not finite.
  if (product.present.empty()) out.note_slow(kSlow);
  if (product.a_type == "tf32") {
    // Tensor cores ignore these bits, and CUTLASS's rounding leaves litter in them.
    for (const Fragment* source : {&product.a, &product.b}) {
      for (const std::string& value : *source) out.emit({"and.b32", {value, value, "0xffffe000"}});
    }
  }
  // A lane starts with its own piece of k, which saves shuffles, unless the order must be k's.
  const bool in_order = product.a_type == "f64";
  begin_exchange(out);
  out.emit(R"(
    and.b32 #r_member, #r_lane, 3;
    and.b32 #r_row, #r_lane, $kept;
    and.b32 #r_column, #r_row, 3;
    mad.lo.u32 #r_column, #r_member, 8, #r_column;)",
           {{"kept", in_order ? 28 : 31}});
  const std::string add =
      fmt::format("{}{}", product.present.empty() ? "" : "@#p_present ", multiply_add(product));
  for (int step = 0; step < product.depth(); ++step) {
    for (int turn = 0; turn < 4; ++turn) {
      Fragment columns[2];
      for (const int side : {0, 1}) {
        out.emit("xor.b32 #r_from, #r_column, $bits;", {{"bits", 4 * side + turn}});
        columns[side] = fetch(product.b[step], product.b_type, "#r_from", out);
      }
      out.emit("xor.b32 #r_from, #r_row, $turn;", {{"turn", turn}});
      for (int half = 0; half < product.halves; ++half) {
        const std::string& a = product.a_at(half, step);
        const Fragment row = turn == 0 && !in_order ? factors(a, product.a_type, out)
                                                    : fetch(a, product.a_type, "#r_from", out);
        const Fragment present = product.present.empty()
                                     ? Fragment{}
                                     : fetch(product.present[step * product.halves + half],
                                             product.a_type, "#r_from", out);
        for (const int side : {0, 1}) {
          add_dot_product(add, sums[2 * half + side], row, columns[side], out, present);
        }
      }
    }
  }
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
  if (call_shared_copy(in, kMostScalar, out)) return;

  out.note_slow(kSlow);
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
    add_dot_product("fma.rn.f32 $sum, $a, $b, $sum;", sums[i], row, column, out);
    if (wide) out.emit({"mov.b32", {d[i], sums[i]}});
  }
  if (!wide) pack_f16(d, sums, out);
}

}  // namespace gpushim::ptx::matrix
