// Integer dot products, packed forms and bit fields.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

// The types of the two sources.
std::array<std::string_view, 2> source_types(const Instruction& in) {
  return {in.types().front(), in.type()};
}

// Bytes are spread into halves because these GPUs multiply 16 bits in one step, and 32 in three.
void dot_of_bytes(const Instruction& in, Emitter& out) {
  // prmt selectors for bytes 0 and 1, then 2 and 3: a digit from 8 repeats a sign, 4 is a zero.
  const auto selector = [](std::string_view type, int pair) {
    return type == "s32" ? (pair == 0 ? "0x9180" : "0xb3a2") : (pair == 0 ? "0x4140" : "0x4342");
  };
  const auto [a_type, b_type] = source_types(in);
  for (const int pair : {0, 1}) {
    out.emit(R"(
      prmt.b32 #r_a, $1, 0, $a_bytes;
      prmt.b32 #r_b, $2, 0, $b_bytes;
      mov.b32 {#h_a0,#h_a1}, #r_a;
      mov.b32 {#h_b0,#h_b1}, #r_b;
      mad.wide.s16 $0, #h_a0, #h_b0, $sum;
      mad.wide.s16 $0, #h_a1, #h_b1, $0;)",
             {{"a_bytes", selector(a_type, pair)},
              {"b_bytes", selector(b_type, pair)},
              {"sum", out.operand(pair == 0 ? 3 : 0)}});
  }
}

void dot_of_halves(const Instruction& in, Emitter& out) {
  const auto [a_type, b_type] = source_types(in);
  for (const int i : {0, 1}) {
    out.emit(R"(
      bfe.$a_type #r_a, $1, $a_at, 16;
      bfe.$b_type #r_b, $2, $b_at, 8;
      mad.lo.s32 $0, #r_a, #r_b, $sum;)",
             {{"a_type", a_type},
              {"b_type", b_type},
              {"a_at", 16 * i},
              {"b_at", 8 * i + (in.has("hi") ? 16 : 0)},
              {"sum", out.operand(i == 0 ? 3 : 0)}});
  }
}

void select_then_rectify(const Instruction& in, Emitter& out) {
  out.emit(in.without("relu"));
  out.emit("mov.b32 #r_zero, 0; max.$type $0, $0, #r_zero;", {{"type", in.type()}});
}

// shl gives 0 for a count of 32 or more, which is what .clamp asks for.
void bit_mask(const Instruction& in, Emitter& out) {
  out.emit(R"(
    and.b32 #r_position, $1, $limit;
    and.b32 #r_width, $2, $limit;
    shl.b32 #r_mask, 1, #r_width;
    sub.u32 #r_mask, #r_mask, 1;
    shl.b32 $0, #r_mask, #r_position;)",
           {{"limit", in.has("wrap") ? "31" : "0xffffffff"}});
}

void extend(const Instruction& in, Emitter& out) {
  out.emit(in.has("wrap") ? "and.b32 #r_width, $2, 31;" : "min.u32 #r_width, $2, 32;");
  out.emit("bfe.$type $0, $1, 0, #r_width;", {{"type", in.type()}});
}

void saturate_and_pack(const Instruction& in, Emitter& out) {
  const std::string_view type = in.find("u16|s16|u8|s8|u4|s4|u2|s2");
  const int bits = *parse_number<int>(type.substr(1));
  const int lowest = type[0] == 's' ? -(1 << (bits - 1)) : 0;
  out.emit(R"(
    max.s32 #r_a, $1, $lowest;
    min.s32 #r_a, #r_a, $highest;
    max.s32 #r_b, $2, $lowest;
    min.s32 #r_b, #r_b, $highest;
    bfi.b32 $0, #r_a, #r_b, $bits, $bits;)",
           {{"lowest", lowest}, {"highest", lowest + (1 << bits) - 1}, {"bits", bits}});
  if (bits == 16) return;
  out.emit("bfi.b32 $0, $3, $0, $used, $rest;", {{"used", 2 * bits}, {"rest", 32 - 2 * bits}});
}

void logic_with_predicate(const Instruction& in, Emitter& out) {
  const auto [value, predicate] = two_destinations(out, 'r');
  out.emit("lop3.b32 $d, $1, $2, $3, $4; setp.ne.$operation.b32 $p, $d, 0, $5;",
           {{"d", value}, {"p", predicate}, {"operation", in.find("and|or")}});
}

constexpr Rule kIntegerRules[] = {
    {"dp4a u32|s32", {61, {5, 0}}, dot_of_bytes},
    {"dp2a u32|s32", {61, {5, 0}}, dot_of_halves},
    {"min|max relu s32|s16x2", {90, {8, 0}}, select_then_rectify},
    {"add|min|max u16x2|s16x2 !sat", {90, {8, 0}}, split_pair},
    {"bmsk", {70, {7, 6}}, bit_mask},
    {"szext", {70, {7, 6}}, extend},
    {"cvt pack u4|s4|u2|s2", {75, {6, 5}}, saturate_and_pack},
    {"cvt pack u16|s16|u8|s8", {72, {6, 5}}, saturate_and_pack},
    {"lop3 and|or", {70, {8, 2}}, logic_with_predicate},
};

}  // namespace

Rules integer_rules() { return kIntegerRules; }

}  // namespace gpushim::ptx
