#include "interp/floats.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

namespace simgpu::interp {
namespace {

bool rounds_away(Rounding rounding, bool negative, bool odd, i128 rest, i128 half) {
  switch (rounding) {
    case Rounding::kNearestEven:
      return rest > half || (rest == half && odd);
    case Rounding::kNearestAway:
      return rest >= half;
    case Rounding::kDown:
      return negative && rest != 0;
    case Rounding::kUp:
      return !negative && rest != 0;
    case Rounding::kZero:
      break;
  }
  return false;
}

// The bits of significand * 2^exponent.
u64 round_to(const Format& format, Rounding rounding, bool negative, u64 significand,
             int exponent) {
  const u64 sign = negative ? format.sign() : 0;
  if (significand == 0) return sign;
  const int leading = exponent + static_cast<int>(std::bit_width(significand)) - 1;
  const int binade = std::max(leading, 1 - format.bias());
  const int dropped = std::min(binade - static_cast<int>(format.fraction_bits) - exponent, 66);
  u64 kept = 0;
  if (dropped <= 0) {
    kept = significand << -dropped;
  } else {
    kept = static_cast<u64>(i128{significand} >> dropped);
    const i128 rest = significand - (i128{kept} << dropped);
    kept += rounds_away(rounding, negative, kept & 1, rest, i128{1} << (dropped - 1));
  }
  // The implicit one, and a carry out of the fraction, add themselves to the exponent.
  const u64 magnitude =
      (static_cast<u64>(binade + format.bias() - 1) << format.fraction_bits) + kept;
  if (magnitude <= format.largest()) return sign | magnitude;
  const bool infinite = format.specials == Format::Specials::kInfinityAndNan &&
                        rounds_away(rounding, negative, false, 2, 1);
  return sign | (infinite ? format.infinity() : format.largest());
}

double power_of_two(int exponent) {
  return as_f64(static_cast<u64>(exponent + kF64.bias()) << kF64.fraction_bits);
}

}  // namespace

HostRounding::HostRounding(Rounding rounding) {
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[static_cast<int>(rounding)]);
}

HostRounding::~HostRounding() { std::fesetround(FE_TONEAREST); }

double decode_scale(u64 bits) {
  return bits == 0xff ? std::numeric_limits<double>::quiet_NaN()
                      : power_of_two(static_cast<int>(bits) - kF32.bias());
}

double decode(u64 bits, const Format& format) {
  if (&format == &kF64) return as_f64(bits);
  if (&format == &kF32) return as_f32(bits);
  if (format.is_nan(bits)) return std::numeric_limits<double>::quiet_NaN();
  const u64 magnitude = bits & format.nan();
  double value = std::numeric_limits<double>::infinity();
  if (magnitude <= format.largest()) {
    const int biased = static_cast<int>(magnitude >> format.fraction_bits);
    const u64 implicit = biased == 0 ? 0 : u64{1} << format.fraction_bits;
    value =
        static_cast<double>(static_cast<i64>(implicit | (bits & ones(format.fraction_bits)))) *
        power_of_two(std::max(biased, 1) - format.bias() - static_cast<int>(format.fraction_bits));
  }
  return (bits & format.sign()) ? -value : value;
}

u64 encode(double value, const Format& format, Rounding rounding) {
  const u64 bits = bits_of(value);
  if (&format == &kF64) return bits;
  if (std::isnan(value)) return format.nan();
  if (&format == &kF32 && rounding == Rounding::kNearestEven)
    return bits_of(static_cast<float>(value));
  const bool negative = std::signbit(value);
  if (std::isinf(value)) {
    const bool has_infinity = format.specials == Format::Specials::kInfinityAndNan;
    return (negative ? format.sign() : 0) | (has_infinity ? format.infinity() : format.largest());
  }
  const int biased = static_cast<int>(field(bits, 52, 11));
  const u64 significand = field(bits, 0, 52) | (biased == 0 ? 0 : u64{1} << 52);
  return round_to(format, rounding, negative, significand, std::max(biased, 1) - kF64.bias() - 52);
}

u64 encode_integer(i128 value, const Format& format, Rounding rounding) {
  return round_to(format, rounding, value < 0, static_cast<u64>(value < 0 ? -value : value), 0);
}

u64 clamp_to_unit(u64 bits, const Format& format) {
  if (format.is_nan(bits) || (bits & format.sign())) return 0;
  return std::min(bits & format.nan(), format.one());
}

u64 clamp_negative(u64 bits, const Format& format) {
  if (format.is_nan(bits)) return format.nan();
  return (bits & format.sign()) ? 0 : bits;
}

u64 extremum(u64 a, u64 b, const Format& format, bool maximum, bool nan_wins) {
  const bool a_nan = format.is_nan(a);
  const bool b_nan = format.is_nan(b);
  if (nan_wins ? a_nan || b_nan : a_nan && b_nan) return format.nan();
  if (a_nan || b_nan) return a_nan ? b : a;
  const auto order = [&](u64 bits) {
    const auto magnitude = static_cast<i64>(bits & format.nan());
    return (bits & format.sign()) ? ~magnitude : magnitude;
  };
  return (order(a) > order(b)) == maximum ? a : b;
}

}  // namespace simgpu::interp
