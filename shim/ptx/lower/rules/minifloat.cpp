// Conversions to and from pairs of 8-, 6- and 4-bit floats.
#include <algorithm>

#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

struct Format {
  std::string_view type;
  int exponent_bits;
  int fraction_bits;
  int largest;    // the code of the largest finite value
  int first_nan;  // 0 if it has no NaN
  int lane_bits;  // how far apart the two of a pair are

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  int sign_bit() const { return exponent_bits + fraction_bits; }
};

constexpr Format kFormats[] = {
    {"e4m3x2", 4, 3, 0x7e, 0x7f, 8}, {"e5m2x2", 5, 2, 0x7b, 0x7d, 8}, {"e2m3x2", 2, 3, 0x1f, 0, 8},
    {"e3m2x2", 3, 2, 0x1f, 0, 8},    {"e2m1x2", 2, 1, 0x07, 0, 4},
};

const Format& format_in(const Instruction& in) {
  return *std::ranges::find_if(kFormats, [&](const Format& format) { return in.has(format.type); });
}

std::string f32_literal(std::uint32_t bits) { return fmt::format("0f{:08x}", bits); }

std::string power_of_two(int exponent) { return f32_literal((127 + exponent) << 23); }

// The low and the high source as f32, whether they came as two operands or as one pair.
std::array<std::string, 2> sources(const Instruction& in, Emitter& out) {
  const std::string_view type = element_type(in.type());
  const auto narrow =
      type == "f32" ? std::array{out.operand(2), out.operand(1)} : unpack(out, out.operand(1));
  return {widen(out, narrow[0], type), widen(out, narrow[1], type)};
}

// cvt, because the destination may be a register of 8 bits or one wider than the pair.
void write_pair(Emitter& out, std::string_view low, std::string_view high, int lane_bits) {
  out.emit(R"(
    bfi.b32 #r_pair, $high, $low, $lane, $lane;
    cvt.u$bits.u32 $0, #r_pair;)",
           {{"low", low}, {"high", high}, {"lane", lane_bits}, {"bits", 2 * lane_bits}});
}

// Adding a power of two whose last place is the format's makes the adder do the rounding. Scaling
// then lines the format's exponents, its subnormals too, up with those of f32.
std::string encode(Emitter& out, const Format& format, std::string_view x) {
  const int dropped = 23 - format.fraction_bits;
  const std::uint32_t largest = (format.largest << dropped) + ((127 - format.bias()) << 23);
  std::string code = out.fresh('r');
  out.emit(R"(
    abs.f32 #r_size, $x;
    min.f32 #r_size, #r_size, $largest;
    max.f32 #r_grid, #r_size, $smallest_normal;
    and.b32 #r_grid, #r_grid, 0x7f800000;
    add.u32 #r_grid, #r_grid, $grid_step;
    add.rn.f32 #r_size, #r_size, #r_grid;
    sub.rn.f32 #r_size, #r_size, #r_grid;
    mul.rn.f32 #r_size, #r_size, $scale;
    shr.b32 $code, #r_size, $dropped;
    shr.b32 #r_sign, $x, 31;
    bfi.b32 $code, #r_sign, $code, $sign_bit, 1;
    setp.nan.f32 #p_nan, $x, $x;
    selp.b32 $code, $for_nan, $code, #p_nan;)",
           {{"x", x},
            {"code", code},
            {"largest", f32_literal(largest)},
            {"smallest_normal", power_of_two(1 - format.bias())},
            {"grid_step", dropped << 23},
            {"scale", power_of_two(format.bias() - 127)},
            {"dropped", dropped},
            {"sign_bit", format.sign_bit()},
            {"for_nan", (1 << format.sign_bit()) - 1}});
  return code;
}

void narrow_pair(const Instruction& in, Emitter& out) {
  const Format& format = format_in(in);
  std::array values = sources(in, out);
  for (std::string& value : values) {
    value = encode(out, format, in.has("relu") ? rectify(out, value) : value);
  }
  write_pair(out, values[0], values[1], format.lane_bits);
}

// Both halves at once: the fields are moved to where f16 has them, and the bias is multiplied out.
void decode_to_f16(Emitter& out, const Format& format) {
  constexpr std::uint32_t kBoth = 0x10001;
  out.emit(R"(
    cvt.u32.u$bits #r_low, $1;
    shr.b32 #r_high, #r_low, $lane;
    bfi.b32 #r_codes, #r_high, #r_low, 16, 16;
    and.b32 #r_sizes, #r_codes, $size_mask;
    shl.b32 #r_signs, #r_codes, $sign_shift;
    and.b32 #r_signs, #r_signs, 0x80008000;
    shl.b32 #r_pair, #r_sizes, $size_shift;
    or.b32 #r_pair, #r_pair, #r_signs;)",
           {{"bits", 2 * format.lane_bits},
            {"lane", format.lane_bits},
            {"size_mask", hex(((1 << format.sign_bit()) - 1) * kBoth)},
            {"sign_shift", 15 - format.sign_bit()},
            {"size_shift", 10 - format.fraction_bits}});
  if (format.bias() != 15) {
    out.emit("mov.b32 #r_scale, $scale; mul.rn.f16x2 #r_pair, #r_pair, #r_scale;",
             {{"scale", hex(((30 - format.bias()) << 10) * kBoth)}});
  }
  if (format.first_nan == 0) return;
  // The sum has bit 7 set for a NaN, and prmt spreads that bit over the half.
  out.emit(R"(
    add.u32 #r_nans, #r_sizes, $to_bit_7;
    prmt.b32 #r_nans, #r_nans, 0, 0xaa88;
    lop3.b32 #r_pair, #r_nans, 0x7fff7fff, #r_pair, 0xca;)",
           {{"to_bit_7", hex((0x80 - format.first_nan) * kBoth)}});
}

void widen_pair(const Instruction& in, Emitter& out) {
  decode_to_f16(out, format_in(in));
  if (in.has("relu")) out.emit("mov.b32 #r_zero, 0; max.NaN.f16x2 #r_pair, #r_pair, #r_zero;");
  if (in.has("f16x2")) return out.emit("mov.b32 $0, #r_pair;");
  const auto halves = unpack(out, "#r_pair");
  out.emit({fmt::format("cvt.rn{}.bf16x2.f32", in.dotted("satfinite")),
            {out.operand(0), widen(out, halves[1], "f16"), widen(out, halves[0], "f16")}});
}

// ue8m0 is an f32's exponent field alone, except that 0 stands for 2^-127.
void to_exponents(const Instruction& in, Emitter& out) {
  std::array values = sources(in, out);
  for (std::string& value : values) {
    const std::string code = out.fresh('r');
    out.emit(R"(
      and.b32 #r_size, $x, 0x7fffffff;
      setp.gt.u32 #p_above_least, #r_size, 0x400000;
      selp.b32 #r_bias, $bias, 0, #p_above_least;
      add.u32 #r_size, #r_size, #r_bias;
      shr.u32 $code, #r_size, 23;
      min.u32 $code, $code, $largest;
      setp.nan.f32 #p_nan, $x, $x;
      selp.b32 $code, 255, $code, #p_nan;)",
             {{"x", value},
              {"code", code},
              {"bias", in.has("rp") ? "0x7fffff" : "0"},
              {"largest", in.has("satfinite") ? 254 : 255}});
    value = code;
  }
  write_pair(out, values[0], values[1], 8);
}

void from_exponents(const Instruction& /*in*/, Emitter& out) {
  out.emit("cvt.u32.u16 #r_pair, $1;");
  for (const int half : {0, 1}) {
    out.emit(R"(
      bfe.u32 #r_code, #r_pair, $position, 8;
      shl.b32 #r_value, #r_code, 7;
      max.u32 #r_value, #r_value, 0x40;
      setp.eq.u32 #p_nan, #r_code, 255;
      selp.b32 #r_half$half, 0x7fff, #r_value, #p_nan;)",
             {{"position", 8 * half}, {"half", half}});
  }
  out.emit("bfi.b32 $0, #r_half1, #r_half0, 16, 16;");
}

constexpr std::string_view kScaled = "scaled and fixed-point conversions have no replacement";

constexpr Rule kMinifloatRules[] = {
    {"cvt s2f6x2", {100, {9, 1}, true}, nullptr, kScaled},
    {"cvt scaled::*", {100, {9, 2}, true}, nullptr, kScaled},
    {"cvt f16x2.e4m3x2|f16x2.e5m2x2", {89, {8, 1}}, widen_pair},
    {"cvt f16x2.e2m3x2|f16x2.e3m2x2|f16x2.e2m1x2", {100, {8, 6}, true}, widen_pair},
    {"cvt bf16x2.e4m3x2|bf16x2.e5m2x2|bf16x2.e2m3x2|bf16x2.e3m2x2|bf16x2.e2m1x2",
     {100, {9, 2}, true},
     widen_pair},
    {"cvt e4m3x2.f32|e5m2x2.f32|e4m3x2.f16x2|e5m2x2.f16x2", {89, {8, 1}}, narrow_pair},
    {"cvt e2m3x2.f32|e3m2x2.f32|e2m1x2.f32", {100, {8, 6}, true}, narrow_pair},
    {"cvt e2m3x2.f16x2|e3m2x2.f16x2|e2m1x2.f16x2|e4m3x2.bf16x2|e5m2x2.bf16x2|e2m3x2.bf16x2|"
     "e3m2x2.bf16x2|e2m1x2.bf16x2",
     {100, {9, 1}, true},
     narrow_pair},
    {"cvt ue8m0x2.f32|ue8m0x2.bf16x2", {100, {8, 6}, true}, to_exponents},
    {"cvt bf16x2.ue8m0x2", {100, {8, 6}, true}, from_exponents},
};

}  // namespace

Rules minifloat_rules() { return kMinifloatRules; }

}  // namespace gpushim::ptx
