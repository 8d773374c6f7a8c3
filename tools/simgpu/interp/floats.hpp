#pragma once

#include "interp/bits.hpp"

// Conversions between the ISA's floating-point formats and host doubles, which hold them all.
namespace simgpu::interp {

// The first four are in the order of the modifiers .rn .rz .rm .rp.
enum class Rounding { kNearestEven, kZero, kDown, kUp, kNearestAway };

// Makes the host's arithmetic round in one of the first four ways while it lives.
class HostRounding {
 public:
  explicit HostRounding(Rounding rounding);
  HostRounding(const HostRounding&) = delete;
  HostRounding& operator=(const HostRounding&) = delete;
  ~HostRounding();
};

struct Format {
  enum class Specials { kInfinityAndNan, kNanOnly, kNone };
  unsigned exponent_bits;
  unsigned fraction_bits;
  Specials specials = Specials::kInfinityAndNan;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr u64 sign() const { return u64{1} << (exponent_bits + fraction_bits); }
  constexpr u64 infinity() const { return ones(exponent_bits) << fraction_bits; }
  constexpr u64 one() const { return static_cast<u64>(bias()) << fraction_bits; }
  // The canonical NaN; in a format without one, the largest number.
  constexpr u64 nan() const { return sign() - 1; }
  constexpr u64 largest() const {
    if (specials == Specials::kInfinityAndNan) return infinity() - 1;
    return specials == Specials::kNanOnly ? nan() - 1 : nan();
  }
  constexpr bool is_nan(u64 bits) const {
    const u64 magnitude = bits & nan();
    return magnitude > (specials == Specials::kInfinityAndNan ? infinity() : largest());
  }
  // Subnormals become zeros of the same sign.
  constexpr u64 flush(u64 bits) const { return (bits & infinity()) == 0 ? bits & sign() : bits; }
};

inline constexpr Format kF64{11, 52};
inline constexpr Format kF32{8, 23};
inline constexpr Format kTf32{8, 10};
inline constexpr Format kBf16{8, 7};
inline constexpr Format kF16{5, 10};
inline constexpr Format kE5m2{5, 2};
inline constexpr Format kE4m3{4, 3, Format::Specials::kNanOnly};
inline constexpr Format kE3m2{3, 2, Format::Specials::kNone};
inline constexpr Format kE2m3{2, 3, Format::Specials::kNone};
inline constexpr Format kE2m1{2, 1, Format::Specials::kNone};
// A tf32 lies in the high bits of its register.
constexpr unsigned kTf32Padding = 13;

inline float as_f32(u64 bits) { return std::bit_cast<float>(static_cast<u32>(bits)); }
inline double as_f64(u64 bits) { return std::bit_cast<double>(bits); }
// Single-precision arithmetic gives the canonical NaN; double precision keeps payloads.
inline u32 single_bits(float value) {
  return __builtin_isnan(value) ? u32{kF32.nan()} : std::bit_cast<u32>(value);
}
inline u64 bits_of(float value) { return single_bits(value); }
inline u64 bits_of(double value) { return std::bit_cast<u64>(value); }

double decode(u64 bits, const Format& format);
// ue8m0 is the exponent field of a single: 2^-127 to 2^127, and NaN.
double decode_scale(u64 bits);
// Rounds once. A format without infinity saturates.
u64 encode(double value, const Format& format, Rounding rounding = Rounding::kNearestEven);
u64 encode_integer(i128 value, const Format& format, Rounding rounding);

// a + b, rounded to odd, so that rounding it again to a narrower format is as good as rounding
// once.
double add_to_odd(double a, double b);

// .sat: clamps to [+0, 1], and NaN becomes +0.
u64 clamp_to_unit(u64 bits, const Format& format);
// .relu
u64 clamp_negative(u64 bits, const Format& format);
// The ISA's min and max: -0 is less than +0, and a NaN loses unless `nan_wins`.
u64 extremum(u64 a, u64 b, const Format& format, bool maximum, bool nan_wins);

}  // namespace simgpu::interp
