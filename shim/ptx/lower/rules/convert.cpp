// Conversions to and from bf16, tf32 and packed pairs.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

constexpr std::string_view kRoundings = "rn|rz|rm|rp";

// Every row names both types, so there are two.
std::string_view destination_type(const Instruction& in) { return in.types().front(); }

void clamp_sources_to_finite(const Instruction& in, Emitter& out) {
  const std::string_view type = element_type(destination_type(in));
  const std::string_view largest =
      type == "f16" ? "0f477fe000" : (type == "bf16" ? "0f7f7f0000" : "0f7f7fe000");
  Instruction plain = in.without("satfinite");
  for (std::size_t i = 1; i < plain.operands.size(); ++i) {
    const std::string clamped = out.fresh('r');
    out.emit(R"(
      abs.f32 #r_size, $x;
      setp.gt.f32 #p_large, #r_size, $largest;
      copysign.f32 #r_limit, $x, $largest;
      selp.f32 $y, #r_limit, $x, #p_large;)",
             {{"x", in.operands[i]}, {"y", clamped}, {"largest", largest}});
    plain.operands[i] = clamped;
  }
  out.emit(plain);
}

void rectify_sources(const Instruction& in, Emitter& out) {
  Instruction plain = in.without("relu");
  for (std::size_t i = 1; i < plain.operands.size(); ++i) {
    plain.operands[i] = rectify(out, in.operands[i]);
  }
  out.emit(plain);
}

void convert_each(const Instruction& in, Emitter& out) {
  const std::string_view type = destination_type(in);
  out.emit(R"(
    $cvt #h_high, $1;
    $cvt #h_low, $2;
    mov.b32 $0, {#h_low,#h_high};)",
           {{"cvt", in.with(type, element_type(type)).opcode}});
}

// Leaves in #r_rounded an f32 whose bits above the lowest `dropped` are the result. A carry out of
// the fraction raises the exponent, up to infinity, as it should.
void round_bits(const Instruction& in, Emitter& out, int dropped) {
  const std::string x = widen(out, flush_if_asked(out, in, out.operand(1), "f32"), "f32");
  const int half = 1 << (dropped - 1);
  if (in.has("rz")) {
    out.emit("mov.b32 #r_rounded, $x;", {{"x", x}});
  } else if (in.has("rna")) {
    out.emit("mov.b32 #r_rounded, $x; add.u32 #r_rounded, #r_rounded, $half;",
             {{"x", x}, {"half", half}});
  } else if (in.has("rm|rp")) {
    out.emit(R"(
      mov.b32 #r_bits, $x;
      setp.$away.s32 #p_away, #r_bits, 0;
      selp.b32 #r_bias, $all, 0, #p_away;
      add.u32 #r_rounded, #r_bits, #r_bias;)",
             {{"x", x}, {"away", in.has("rm") ? "lt" : "ge"}, {"all", 2 * half - 1}});
  } else {
    out.emit(R"(
      mov.b32 #r_bits, $x;
      bfe.u32 #r_odd, #r_bits, $dropped, 1;
      add.u32 #r_rounded, #r_bits, #r_odd;
      add.u32 #r_rounded, #r_rounded, $bias;)",
             {{"x", x}, {"dropped", dropped}, {"bias", half - 1}});
  }
  out.emit(R"(
    setp.nan.f32 #p_nan, $x, $x;
    selp.b32 #r_rounded, 0x7fffffff, #r_rounded, #p_nan;)",
           {{"x", x}});
}

void f32_to_bf16(const Instruction& in, Emitter& out) {
  round_bits(in, out, 16);
  out.emit("mov.b32 {#h_dropped,$0}, #r_rounded;");
}

void f32_to_tf32(const Instruction& in, Emitter& out) {
  round_bits(in, out, 13);
  out.emit("and.b32 $0, #r_rounded, 0xffffe000;");
}

void bf16_to_f32(const Instruction& /*in*/, Emitter& out) { out.emit("mov.b32 $0, {0,$1};"); }

void from_bf16(const Instruction& in, Emitter& out) {
  const std::string_view type = destination_type(in);
  const std::string wide = widen(out, out.operand(1), "bf16");
  if (type == "bf16") {
    // Rounding to a whole number never needs more bits than the source has.
    out.emit("cvt$whole.f32.f32 $x, $x; cvt.rz.bf16.f32 $0, $x;",
             {{"whole", in.dotted("rni|rzi|rmi|rpi")}, {"x", wide}});
    return;
  }
  const bool needs_rounding = type == "f16" && !in.has(kRoundings);
  const Instruction from_f32 =
      (one_of(type, "f32|f64") ? in.without(kRoundings) : in).with("bf16", "f32");
  out.emit({fmt::format("cvt{}{}", needs_rounding ? ".rn" : "", from_f32.opcode.substr(3)),
            {out.operand(0), wide}});
}

void to_bf16(const Instruction& in, Emitter& out) {
  const std::string_view type = in.type();
  std::string wide = out.fresh('r');
  if (one_of(type, "f16|u8|s8|u16|s16")) {
    out.emit(
        {fmt::format("{}.f32.{}", type == "f16" ? "cvt" : "cvt.rn", type), {wide, out.operand(1)}});
  } else if (in.has("rz|rm|rp")) {
    // Rounding twice in one direction is the same as rounding once.
    out.emit({fmt::format("cvt{}.f32.{}", in.dotted(kRoundings), type), {wide, out.operand(1)}});
  } else {
    wide = round_to_odd(out, "cvt", fmt::format("f32.{}", type), {out.operand(1)});
  }
  const std::string_view rounding = in.has(kRoundings) ? in.find(kRoundings) : "rn";
  out.emit({fmt::format("cvt.{}.bf16.f32", rounding), {out.operand(0), wide}});
}

constexpr Rule kConvertRules[] = {
    {"cvt satfinite rn|rz tf32 f32", {100, {8, 6}}, clamp_sources_to_finite},
    {"cvt satfinite f16|f16x2|bf16|bf16x2|tf32 f32", {80, {8, 1}}, clamp_sources_to_finite},
    {"cvt relu tf32 f32", {90, {7, 8}}, rectify_sources},
    {"cvt relu f16|f16x2|bf16|bf16x2 f32", {80, {7, 0}}, rectify_sources},
    {"cvt f16x2|bf16x2 f32", {80, {7, 0}}, convert_each},
    {"cvt tf32 f32 rn|rz", {90, {7, 8}}, f32_to_tf32},
    {"cvt tf32 f32", {80, {7, 0}}, f32_to_tf32},
    {"cvt bf16.f32 rm|rp|ftz", {90, {7, 8}}, f32_to_bf16},
    {"cvt bf16.f32", {80, {7, 0}}, f32_to_bf16},
    {"cvt f32.bf16 !ftz|sat", {80, {7, 1}}, bf16_to_f32},
    {"cvt f32.bf16 ftz|sat", {90, {7, 8}}, from_bf16},
    {"cvt bf16.bf16|f16.bf16|f64.bf16|u8.bf16|s8.bf16|u16.bf16|s16.bf16|u32.bf16|s32.bf16|"
     "u64.bf16|s64.bf16",
     {90, {7, 8}},
     from_bf16},
    {"cvt bf16 f16|f64|u8|s8|u16|s16|u32|s32|u64|s64", {90, {7, 8}}, to_bf16},
};

}  // namespace

Rules convert_rules() { return kConvertRules; }

}  // namespace gpushim::ptx
