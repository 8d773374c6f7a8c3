#pragma once

#include "recipe.hpp"

// The ISA's number formats, modelled by value and not by bit tricks, unlike the code under test.
namespace gpushim::cases {

// Holds every value of every format, every 64-bit integer and every product of two f32 exactly.
using Real = long double;

enum class Rounding { kNearestEven, kNearestAway, kToZero, kDown, kUp };
Rounding rounding_of(const Opcode& opcode);
Real round_to_integer(Real value, Rounding rounding);

inline u64 ones(int count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
inline std::int64_t sign_extended(u64 bits, int count) {
  return static_cast<std::int64_t>(bits << (64 - count)) >> (64 - count);
}

struct Format {
  enum class Specials { kInfinityAndNan, kOneNan, kNone };

  int exponent_bits;
  int fraction_bits;
  Specials specials = Specials::kInfinityAndNan;
  int padding = 0;  // unused low bits

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  u64 sign() const { return u64{1} << (exponent_bits + fraction_bits + padding); }
  u64 canonical_nan() const { return ones(exponent_bits + fraction_bits) << padding; }
  u64 largest() const;
  Real smallest_normal() const;
  Real decode(u64 bits) const;
  // A format without infinity saturates. One without NaN gives its largest number for it.
  u64 encode(Real value, Rounding rounding = Rounding::kNearestEven) const;
  // A zero of the same sign for a subnormal number.
  u64 flushed(u64 bits) const;
};

// An operand's type, such as f16x2, s32 or pred.
struct Type {
  int bits = 0;  // of one element
  int elements = 1;
  const Format* format = nullptr;
  bool is_signed = false;

  static Type named(std::string_view name);
  int register_bits() const { return bits * elements; }
  Real value(u64 element) const;
  // Elements at which implementations tend to go wrong.
  std::vector<u64> edges() const;
  // A random element, which often lies at or next to a tie of some narrower format.
  u64 sample(Random& random) const;
};

// The exact sum, or a stand-in that rounds to any format as the exact sum does.
Real sum(Real a, Real b, Rounding rounding = Rounding::kNearestEven);
// min or max: -0 is below +0, and a NaN loses unless `nan_wins`.
Real extremum(bool maximum, Real a, Real b, bool nan_wins = false);

}  // namespace gpushim::cases
