#include <algorithm>
#include <cmath>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kConvertibleTypes =
    "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 tf32 f16x2 bf16x2 e4m3x2 e5m2x2 e2m1x2 e2m3x2 "
    "e3m2x2";
constexpr std::string_view kToInteger = "rni rzi rmi rpi";

double round_to_integer(double value, Rounding rounding) {
  if (rounding == Rounding::kZero) return std::trunc(value);
  if (rounding == Rounding::kDown) return std::floor(value);
  return rounding == Rounding::kUp ? std::ceil(value) : std::nearbyint(value);
}

u64 flush_single(u64 bits, const Type& type, bool flush) {
  return flush && type == kSingle ? kF32.flush(bits) : bits;
}

// Converts two singles, or each half of one register, and packs the results.
void emit_pair(Decoder& d, unsigned width, const Type& from,
               const std::function<u64(u64)>& convert) {
  if (from.count == 2) {
    return d.compute(
        [=](u64 a) { return convert(from.element(a, 1)) << width | convert(from.element(a, 0)); },
        from);
  }
  d.check(from == kSingle, "a pair is made from two .f32");
  d.compute([=](u64 high, u64 low) { return convert(high) << width | convert(low); }, from, from);
}

void integer_to_integer(Decoder& d, const Type& to, const Type& from) {
  if (d.take("sat"))
    return d.compute([=](u64 a) { return saturate(from.number(a), to.width, to.is_signed()); },
                     from);
  d.compute([=](u64 a) { return to.extended(from.extended(a)); }, from);
}

void integer_to_float(Decoder& d, const Type& to, const Type& from) {
  const auto rounding = static_cast<Rounding>(d.require("rn rz rm rp"));
  const bool saturates = to.format != &kBf16 && d.take("sat");
  if (to == kSingle) d.take("ftz");  // no integer is subnormal
  if (to == kSingle && from.width <= 32 && rounding == Rounding::kNearestEven && !saturates) {
    return d.compute(
        [=](u64 a) {
          return std::bit_cast<u32>(static_cast<float>(static_cast<i64>(from.extended(a))));
        },
        from);
  }
  d.compute(
      [=](u64 a) {
        const u64 bits = encode_integer(from.number(a), *to.format, rounding);
        return saturates ? clamp_to_unit(bits, *to.format) : bits;
      },
      from);
}

void float_to_integer(Decoder& d, const Type& to, const Type& from) {
  const auto rounding = static_cast<Rounding>(d.require(kToInteger));
  const bool flush = from == kSingle && d.take("ftz");
  d.take("sat");  // it always saturates
  const u64 for_nan =
      from.width == 64 || to.width == 64 ? to.extended(u64{1} << (to.width - 1)) : 0;
  d.compute(
      [=](u64 a) {
        const double value = decode(flush_single(a, from, flush), *from.format);
        if (std::isnan(value)) return for_nan;
        const double whole = std::clamp(round_to_integer(value, rounding), -0x1p65, 0x1p65);
        return saturate(static_cast<i128>(whole), to.width, to.is_signed());
      },
      from);
}

struct FloatConversion {
  Type to;
  Type from;
  Rounding rounding = Rounding::kNearestEven;
  std::optional<Rounding> to_whole;
  bool flush = false;
  bool saturate = false;
  bool finite = false;
  bool relu = false;

  u64 rounded(u64 bits) const {
    // A bf16 is the high half of a single, whatever it holds.
    if (from.format == &kBf16 && to == kSingle) return (bits & 0xffff) << 16;
    const double value = decode(bits, *from.format);
    // Between single and double precision a NaN keeps its sign and payload.
    if (std::isnan(value) && from.width == 64 && to == kSingle)
      return std::bit_cast<u32>(static_cast<float>(value));
    return encode(to_whole ? round_to_integer(value, *to_whole) : value, *to.format, rounding);
  }

  u64 operator()(u64 input) const {
    const Format& format = *to.format;
    // Whatever the manual says, a GPU rounds a subnormal single up or down to a half unflushed.
    const bool flush_input = flush && &format != &kF16;
    u64 bits = flush_single(rounded(flush_single(input, from, flush_input)), to, flush);
    if (finite && !format.is_nan(bits))
      bits = (bits & format.sign()) | std::min(bits & format.nan(), format.largest());
    if (saturate) bits = clamp_to_unit(bits, format);
    if (relu) bits = clamp_negative(bits, format);
    return &format == &kTf32 ? bits << kTf32Padding : bits;
  }
};

// The conversions that programs spend their time in. False for any other.
bool emit_common(Decoder& d, const FloatConversion& c) {
  if (c.rounding != Rounding::kNearestEven || c.to_whole || c.finite || c.relu) return false;
  const auto narrow = [&](auto convert) {
    if (c.to.count == 1) return d.compute(convert, kSingle);
    d.compute([=](u32 high, u32 low) { return convert(high) << 16 | convert(low); }, kSingle,
              kSingle);
  };
  // No half is subnormal as a single, and a subnormal single rounds to a zero half.
  if (c.saturate) {
    if (c.to != kSingle || c.from != kSingle || c.flush) return false;
    d.compute([](u32 a) { return a > 0x7f80'0000 ? 0 : std::min<u32>(a, kF32.one()); }, kSingle);
  } else if (c.to == kSingle && c.from.format == &kF16) {
    d.compute([](u32 a) { return half_to_single(a); }, c.from);
  } else if (c.to == kSingle && c.from.format == &kBf16 && !c.flush) {
    d.compute([](u32 a) { return a << 16; }, c.from);
  } else if (c.from == kSingle && c.to.format == &kF16) {
    narrow([](u32 a) { return single_to_half(a); });
  } else if (c.from == kSingle && c.to.format == &kBf16 && !c.flush) {
    narrow([](u32 a) { return single_to_bf16(a); });
  } else {
    return false;
  }
  return true;
}

void float_to_float(Decoder& d, const Type& to, const Type& from) {
  FloatConversion conversion{to, from};
  const bool tiny = to.width < 16 || from.width < 16;
  const bool general = to.count == 1 && to.format != &kTf32 && !d.has("relu satfinite");
  d.check(from.format != &kTf32 && (from.count == 1 || (tiny && to.count == 2)),
          "these types do not convert");
  if (general) {
    if (to == from) conversion.to_whole = d.rounding(kToInteger);
    const bool narrows = to.width < from.width;
    const bool has_bf16 = to.format == &kBf16 || from.format == &kBf16;
    const std::optional<Rounding> rounding = narrows || has_bf16 ? d.rounding() : std::nullopt;
    d.check(rounding || !narrows, "it needs a rounding modifier");
    conversion.rounding = rounding.value_or(Rounding::kNearestEven);
    conversion.flush = (to == kSingle || from == kSingle) && d.take("ftz");
    conversion.saturate = to.format != &kBf16 && d.take("sat");
  } else {
    d.check(tiny || from == kSingle, "these modifiers are for conversions from .f32");
    const bool away = to.format == &kTf32 && d.take("rna");
    conversion.rounding =
        away ? Rounding::kNearestAway : static_cast<Rounding>(d.require(tiny ? "rn" : "rn rz"));
    conversion.relu = !away && d.take("relu");
    conversion.finite = from.width >= 16 && d.take("satfinite");
    d.check(conversion.finite || to.width >= 16, "it needs .satfinite");
  }
  if (emit_common(d, conversion)) return;
  if (to.count == 2) return emit_pair(d, to.width, from, conversion);
  d.compute(conversion, from);
}

void convert(Decoder& d) {
  const Type to = d.type(kConvertibleTypes);
  const Type from = d.type(kConvertibleTypes);
  const bool floats = to.is_float() && from.is_float();
  d.check(
      floats || (to.count == 1 && from.count == 1 && to.format != &kTf32 && from.format != &kTf32),
      "these types do not convert");
  constexpr decltype(&float_to_float) kConversions[2][2] = {{integer_to_integer, integer_to_float},
                                                            {float_to_integer, float_to_float}};
  kConversions[from.is_float()][to.is_float()](d, to, from);
  d.extend_destinations(to);
}

void convert_scale(Decoder& d) {
  d.require("ue8m0x2");
  if (d.take("rn")) {
    d.require("bf16x2");
    return emit_pair(d, 16, {Type::Kind::kBits, 8, 2},
                     [](u64 scale) { return encode(decode_scale(scale), kBf16); });
  }
  const bool up = d.require("rz rp");
  const int highest = d.take("satfinite") ? 0xfe : 0xff;
  const Type from = d.type("f32 bf16x2");
  emit_pair(d, 8, from, [=](u64 bits) -> u64 {
    const double value = std::max(std::abs(decode(bits, *from.format)), 0x1p-127);
    if (std::isnan(value)) return 0xff;
    if (std::isinf(value)) return highest;
    const int exponent = std::ilogb(value);
    return std::min(exponent + 127 + (up && value != std::ldexp(1.0, exponent)), highest);
  });
}

void pack_integers(Decoder& d) {
  d.require("pack");
  d.require("sat");
  const Type to = d.type("u2 s2 u4 s4 u8 s8 u16 s16");
  const Type from = d.type("s32");
  const auto narrow = [=](u64 a) {
    return saturate(from.number(a), to.width, to.is_signed()) & ones(to.width);
  };
  const auto pack = [=](u64 a, u64 b) { return narrow(a) << to.width | narrow(b); };
  if (to.width == 16) return d.compute(pack, from, from);
  d.require("b32");
  d.compute([=](u64 a, u64 b, u64 c) { return c << 2 * to.width | pack(a, b); }, from, from, kB32);
}

constexpr Rule kConvertRules[] = {
    {"cvt", convert}, {"cvt", convert_scale, "ue8m0x2"}, {"cvt", pack_integers, "pack"}};

}  // namespace

Rules convert_rules() { return kConvertRules; }

}  // namespace simgpu::interp
