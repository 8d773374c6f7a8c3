#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {

std::array<std::string, 2> unpack(Emitter& out, std::string_view packed, int bits) {
  const char kind = bits == 64 ? 'r' : 'h';
  std::array halves = {out.fresh(kind), out.fresh(kind)};
  out.emit("mov.b$bits {$low,$high}, $packed;",
           {{"bits", bits}, {"low", halves[0]}, {"high", halves[1]}, {"packed", packed}});
  return halves;
}

std::string widen(Emitter& out, std::string_view value, std::string_view type) {
  if (type == "f32" && out.bits_of(value) != 0) return std::string(value);
  std::string wide = out.fresh('r');
  out.emit(
      {type == "f32" ? "mov.f32" : fmt::format("cvt.f32.{}", type), {wide, std::string(value)}});
  return wide;
}

std::string flush_if_asked(Emitter& out, const Instruction& in, std::string_view value,
                           std::string_view type) {
  if (!in.has("ftz") || type == "bf16") return std::string(value);
  std::string flushed = out.fresh(type == "f32" ? 'r' : 'h');
  out.emit(type == "f32" ? "add.rn.ftz.f32 $y, $x, 0f80000000;" : R"(
    and.b16 #h_exponent, $x, 0x7c00;
    setp.eq.b16 #p_tiny, #h_exponent, 0;
    selp.b16 #h_kept, 0x8000, 0xffff, #p_tiny;
    and.b16 $y, $x, #h_kept;)",
           {{"x", value}, {"y", flushed}});
  return flushed;
}

std::string rectify(Emitter& out, std::string_view value) {
  std::string result = out.fresh('r');
  out.emit(R"(
    setp.le.f32 #p_negative, $x, 0f00000000;
    selp.f32 $y, 0f00000000, $x, #p_negative;)",
           {{"x", value}, {"y", result}});
  return result;
}

std::string round_to_odd(Emitter& out, std::string_view name, std::string_view types,
                         const std::vector<std::string>& sources) {
  // An inexact result lies between two neighbours, of which one is odd. An exact zero must come
  // from rounding up, which gives it the sign that rounding to nearest does.
  std::string odd = out.fresh('r');
  out.emit(R"(
    $name.rm.$types #r_below, $sources;
    $name.rp.$types #r_above, $sources;
    and.b32 #r_last_bit, #r_below, 1;
    setp.ne.b32 #p_odd, #r_last_bit, 0;
    selp.b32 $odd, #r_below, #r_above, #p_odd;)",
           {{"name", name}, {"types", types}, {"sources", join(sources, ", ")}, {"odd", odd}});
  return odd;
}

std::array<std::string, 2> two_destinations(Emitter& out, char first_kind) {
  const std::string both = out.operand(0);
  const std::size_t bar = both.find('|');
  std::array sides = {both.substr(0, bar), bar == std::string::npos ? "_" : both.substr(bar + 1)};
  if (sides[0] == "_") sides[0] = out.fresh(first_kind);
  if (sides[1] == "_") sides[1] = out.fresh('p');
  return sides;
}

std::string_view element_type(std::string_view type) {
  return type.substr(0, type.size() - (type.ends_with("x2") ? 2 : 0));
}

void split_pair(const Instruction& in, Emitter& out) {
  const std::string_view type = in.type();
  const int bits = type == "f32x2" ? 64 : 32;
  const std::string opcode = in.with(type, element_type(type)).opcode;
  const char kind = bits == 64 ? 'r' : 'h';
  Instruction low{opcode, {out.fresh(kind)}};
  Instruction high{opcode, {out.fresh(kind)}};
  for (std::size_t i = 1; i < in.operands.size(); ++i) {
    const auto halves = unpack(out, in.operands[i], bits);
    low.operands.push_back(halves[0]);
    high.operands.push_back(halves[1]);
  }
  out.emit(low);
  out.emit(high);
  out.emit({fmt::format("mov.b{}", bits),
            {out.operand(0), braced({low.operands[0], high.operands[0]})}});
}

void drop(const Instruction& /*in*/, Emitter& /*out*/) {}

}  // namespace gpushim::ptx
