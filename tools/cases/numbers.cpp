#include "numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace gpushim::cases {
namespace {

using enum Format::Specials;

const std::map<std::string_view, Format> kFormats = {
    {"f64", {11, 52}},         {"f32", {8, 23}},        {"f16", {5, 10}},
    {"bf16", {8, 7}},          {"e5m2", {5, 2}},        {"tf32", {8, 10, kInfinityAndNan, 13}},
    {"e4m3", {4, 3, kOneNan}}, {"e2m3", {2, 3, kNone}}, {"e3m2", {3, 2, kNone}},
    {"e2m1", {2, 1, kNone}},
};

// Random high bits, and below them nothing, a half, or just more or less than one of those.
u64 near_a_tie(int count, Random& random) {
  const u64 bits = random() & ones(count);
  if (random() % 4 == 0) return bits;
  const int low = 1 + random() % count;
  const u64 half = random() % 2 << (low - 1);
  return ((bits & ~ones(low)) + half + random() % 3 - 1) & ones(count);
}

}  // namespace

Rounding rounding_of(const Opcode& opcode) {
  if (opcode.has("rna")) return Rounding::kNearestAway;
  if (opcode.has("rz") || opcode.has("rzi")) return Rounding::kToZero;
  if (opcode.has("rm") || opcode.has("rmi")) return Rounding::kDown;
  if (opcode.has("rp") || opcode.has("rpi")) return Rounding::kUp;
  return Rounding::kNearestEven;
}

Real round_to_integer(Real value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearestEven:
      return std::rint(value);
    case Rounding::kNearestAway:
      return std::round(value);
    case Rounding::kToZero:
      return std::trunc(value);
    case Rounding::kDown:
      return std::floor(value);
    case Rounding::kUp:
      break;
  }
  return std::ceil(value);
}

u64 Format::largest() const {
  const u64 reserved = specials == kInfinityAndNan ? u64{1} << fraction_bits : specials == kOneNan;
  return canonical_nan() - (reserved << padding);
}

Real Format::smallest_normal() const { return decode(u64{1} << (fraction_bits + padding)); }

Real Format::decode(u64 bits) const {
  const u64 magnitude = (bits & (sign() - 1)) >> padding;
  const int exponent = magnitude >> fraction_bits;
  const u64 fraction = magnitude & ones(fraction_bits);
  double value = 0;
  if (magnitude << padding > largest()) {
    value = specials == kInfinityAndNan && fraction == 0 ? INFINITY : NAN;
  } else {
    const u64 significand = exponent == 0 ? fraction : fraction + (u64{1} << fraction_bits);
    value = std::ldexp(significand, std::max(exponent, 1) - bias() - fraction_bits);
  }
  return bits & sign() ? -value : value;
}

u64 Format::encode(Real value, Rounding rounding) const {
  if (std::isnan(value)) return canonical_nan();
  const u64 sign_bit = std::signbit(value) ? sign() : 0;
  const u64 infinity = largest() + (u64{specials == kInfinityAndNan} << padding);
  if (std::isinf(value)) return sign_bit | infinity;
  if (value == 0) return sign_bit;

  const int exponent = std::max(std::ilogb(value), 1 - bias());
  if (exponent <= bias() + 1) {
    const Real steps = round_to_integer(std::ldexp(value, fraction_bits - exponent), rounding);
    const u64 binade = static_cast<u64>(exponent + bias() - 1) << fraction_bits;
    const u64 magnitude = (binade + static_cast<u64>(std::abs(steps))) << padding;
    if (magnitude <= largest()) return sign_bit | magnitude;
  }
  const bool inward =
      rounding == Rounding::kToZero || rounding == (sign_bit ? Rounding::kUp : Rounding::kDown);
  return sign_bit | (inward ? largest() : infinity);
}

u64 Format::flushed(u64 bits) const {
  return (bits & (sign() - 1)) >> (fraction_bits + padding) == 0 ? bits & sign() : bits;
}

Type Type::named(std::string_view name) {
  if (name == "pred") return {1};
  const int elements = name.ends_with("x2") ? 2 : 1;
  if (elements == 2) name.remove_suffix(2);
  if (name == "ue8m0") return {8, elements};
  const auto found = kFormats.find(name);
  if (found == kFormats.end()) {
    return {parse_number<int>(name.substr(1)).value(), elements, nullptr, name[0] == 's'};
  }
  const unsigned used = std::bit_width(found->second.sign());
  return {static_cast<int>(std::bit_ceil(used)), elements, &found->second};
}

Real Type::value(u64 element) const {
  if (format) return format->decode(element);
  return is_signed ? Real(sign_extended(element, bits)) : Real(element);
}

std::vector<u64> Type::edges() const {
  if (bits == 1) return {0, 1};
  std::vector<u64> all;
  if (!format) {
    for (const int power : {0, 1, 2, 3, 4, 5, 7, 8, 15, 16, bits - 1}) {
      const u64 value = u64{1} << power;
      for (const u64 edge : {value, value - 1, ~value}) all.push_back(edge & ones(bits));
    }
    all.push_back(ones(bits));
    return all;
  }
  const u64 one = format->encode(1), normal = format->encode(format->smallest_normal());
  const u64 largest = format->largest();
  for (const u64 magnitude : {u64{0}, u64{1}, normal - 1, normal, format->encode(0.5), one - 1, one,
                              one + 1, largest, largest + 1, largest + 2, format->sign() - 1}) {
    all.push_back(magnitude);
    all.push_back(magnitude | format->sign());
  }
  return all;
}

u64 Type::sample(Random& random) const {
  if (!format) {
    const u64 magnitude = near_a_tie(random() % 2 ? bits : 1 + random() % bits, random);
    return (random() % 2 ? -magnitude : magnitude) & ones(bits);
  }
  // The whole range, the neighbourhood of 1, the range of f16, and the subnormal end.
  const u64 near_one = format->bias() + random() % 9 - 4;
  const u64 exponents[] = {random(), near_one, format->bias() + random() % 45 - 27, random() % 3};
  const u64 exponent = exponents[random() % 4] & ones(format->exponent_bits);
  const u64 magnitude =
      exponent << format->fraction_bits | near_a_tie(format->fraction_bits, random);
  return magnitude << format->padding | (random() % 2 ? format->sign() : 0);
}

Real sum(Real a, Real b, Rounding rounding) {
  const Real rounded = a + b;
  if (!std::isfinite(rounded)) return rounded;
  if (rounded == 0) return rounding == Rounding::kDown ? -(-a - b) : rounded;
  // Knuth's two-sum gives what was lost. An odd last bit then keeps the result off every tie.
  const Real b_part = rounded - a;
  const Real lost = (a - (rounded - b_part)) + (b - b_part);
  u64 significand = 0;
  std::memcpy(&significand, &rounded, sizeof significand);
  if (lost == 0 || significand % 2 == 1) return rounded;
  return std::nextafter(rounded, lost * INFINITY);
}

Real extremum(bool maximum, Real a, Real b, bool nan_wins) {
  if (std::isnan(a)) return nan_wins ? a : b;
  if (std::isnan(b)) return nan_wins ? b : a;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == maximum ? b : a;
}

}  // namespace gpushim::cases
