// Puts the zeros back into a sparse A.
//
// Whatever the type, four bits of metadata place two units among four. A unit has 16 bits for f16,
// bf16 and tf32 (whose value is two units), and 8 bits for the rest (two values, if they have 4).
// A sparse register stands for two neighbouring dense ones, so a quad's stands for eight, of which
// member t needs those that its B has: t and t+4.
#include <cstdint>

#include "ptx/lower/matrix/product.hpp"

namespace gpushim::ptx::matrix {

Fragment expand_sparse(const Product& product, const Fragment& kept, std::string_view metadata,
                       int selector, Emitter& out) {
  const bool wide = element_bits(product.a_type) >= 16;
  const int steps = product.depth() / 2;
  begin_exchange(out);
  out.emit(R"(
    and.b32 #r_quad, #r_lane, 28;
    bfe.u32 #r_pair, #r_lane, 1, 1;
    and.b32 #r_odd, #r_lane, 1;
    add.u32 #r_owner0, #r_quad, #r_pair;
    add.u32 #r_owner1, #r_owner0, 2;
    mov.b32 #r_metadata, $metadata;)",
           {{"metadata", metadata}});
  // A wide chunk fills two dense registers. Shifting by 32 or more drops the other one's units.
  out.emit(wide ? "shl.b32 #r_nibble, #r_pair, 2;\nshl.b32 #r_other, #r_odd, 5;"
                : "and.b32 #r_nibble, #r_lane, 3;\nshl.b32 #r_nibble, #r_nibble, 2;\n"
                  "mad.lo.u32 #r_first, #r_odd, 2, 0x4440;\nadd.u32 #r_second, #r_first, 1;");
  const std::string_view place_units = wide ? R"(
    and.b32 #r_unit0, $packed, 0xffff;
    shr.u32 #r_unit1, $packed, 16;
    shl.b32 #r_at0, #r_at0, 4;
    shl.b32 #r_at1, #r_at1, 4;
    xor.b32 #r_at0, #r_at0, #r_other;
    xor.b32 #r_at1, #r_at1, #r_other;)"
                                            : R"(
    prmt.b32 #r_unit0, $packed, 0, #r_first;
    prmt.b32 #r_unit1, $packed, 0, #r_second;
    shl.b32 #r_at0, #r_at0, 3;
    shl.b32 #r_at1, #r_at1, 3;)";

  Fragment dense(2 * kept.size());
  for (int step = 0; step < steps; ++step) {
    std::string indices;
    for (int half = 0; half < 2; ++half) {
      // One lane has the indices of both halves if units are wide; otherwise each half has a lane.
      if (half == 0 || !wide) {
        const int member = wide ? selector * steps + step : 2 * (selector + step) + half;
        out.emit("add.u32 #r_from, #r_quad, $member;", {{"member", member}});
        indices = from_lane("#r_metadata", "#r_from", out);
        out.emit({"shr.u32", {indices, indices, "#r_nibble"}});
      }
      for (const int part : {0, 1}) {
        const std::string packed =
            from_lane(kept[2 * step + half], fmt::format("#r_owner{}", part), out);
        const int bit = wide ? 16 * half + 8 * part : 16 * part;
        out.emit("bfe.u32 #r_at0, $indices, $bit0, 2;\nbfe.u32 #r_at1, $indices, $bit1, 2;",
                 {{"indices", indices}, {"bit0", bit}, {"bit1", bit + 2}});
        out.emit(place_units, {{"packed", packed}});
        out.emit(R"(
          shl.b32 #r_unit0, #r_unit0, #r_at0;
          shl.b32 #r_unit1, #r_unit1, #r_at1;
          or.b32 $word, #r_unit0, #r_unit1;)",
                 {{"word", packed}});
        dense[4 * step + 2 * part + half] = packed;
      }
    }
  }
  return dense;
}

void test_finite(const Product& product, Emitter& out) {
  // The bits that are all set in such a value. Adding the lowest of them then carries into the
  // sign.
  const std::uint32_t all_set = product.b_type == "f16"    ? 0x7c007c00
                                : product.b_type == "bf16" ? 0x7f807f80
                                : product.b_type == "tf32" ? 0x7f800000
                                : product.b_type == "e5m2" ? 0x7c7c7c7c
                                                           : 0x7f7f7f7f;
  out.emit("mov.b32 #r_carries, 0;");
  for (const std::string& packed : copied(product.b, 32, out)) {
    out.emit(R"(
      and.b32 $x, $x, $all_set;
      add.u32 $x, $x, $lowest;
      or.b32 #r_carries, #r_carries, $x;)",
             {{"x", packed}, {"all_set", all_set}, {"lowest", all_set & ~(all_set << 1)}});
  }
  out.emit(R"(
    and.b32 #r_carries, #r_carries, $signs;
    setp.ne.u32 #p_not_finite, #r_carries, 0;
    vote.sync.any.pred #p_not_finite, #p_not_finite, -1;)",
           {{"signs", ~all_set}});
}

}  // namespace gpushim::ptx::matrix
