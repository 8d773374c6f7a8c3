#include <algorithm>
#include <cmath>

#include "operation.hpp"

namespace gpushim::cases {
namespace {

using Convert = std::function<Expected(u64)>;

Convert to_integer(const Opcode& opcode, Type to, Type from) {
  return [=, rounding = rounding_of(opcode)](u64 bits) -> Expected {
    const Real value = from.value(bits);
    if (std::isnan(value)) return {to.bits == 64 ? u64{1} << 63 : 0};
    const Real highest = ones(to.bits - to.is_signed), lowest = to.is_signed ? -highest - 1 : 0;
    const Real whole = std::clamp(round_to_integer(value, rounding), lowest, highest);
    return {(whole < 0 ? -static_cast<u64>(-whole) : static_cast<u64>(whole)) & ones(to.bits)};
  };
}

Convert to_float(const Opcode& opcode, Type to, Type from) {
  const bool whole = !opcode.which("rni rzi rmi rpi").empty();
  return [=, finish = Finish(opcode)](u64 bits) {
    const Real value = finish.source(from, bits);
    return finish.result(*to.format, whole ? round_to_integer(value, finish.rounding()) : value);
  };
}

// ue8m0 is 2^(bits - 127), and 0xff is its NaN. It has no sign and no zero.
Convert to_scale(const Opcode& opcode, Type from) {
  return [=, up = opcode.has("rp"), highest = opcode.has("satfinite") ? 254 : 255](u64 bits) {
    const Real value = std::abs(from.value(bits));
    if (std::isnan(value)) return Expected{0xff};
    int exponent = std::clamp(std::ilogb(value), -127, 128);
    if (up && value > std::ldexp(Real{1}, exponent)) ++exponent;
    return Expected{static_cast<u64>(std::min(exponent + 127, highest))};
  };
}

Convert from_scale(const Opcode& opcode, Type to) {
  return [=, finish = Finish(opcode)](u64 bits) {
    const int exponent = static_cast<int>(bits) - 127;
    return finish.result(*to.format, bits == 0xff ? NAN : std::ldexp(Real{1}, exponent));
  };
}

// A number of the narrow format or the tie above it, or a neighbour of either in the wide format.
// The indexes go through all of these for a format of up to eight bits.
u64 near_boundary(const Type& to, const Type& from, Random& random, unsigned index) {
  const Format& narrow = *to.format;
  const u64 ends[] = {0, narrow.largest(), narrow.sign(), narrow.sign() | narrow.largest()};
  const u64 wide_choice = index < 24 ? ends[index / 6] : to.sample(random);
  const u64 code = to.bits <= 8 ? index / 6 % (2 * narrow.sign()) : wide_choice;
  const Real value = narrow.decode(code);
  const int exponent = std::clamp(std::ilogb(value), 1 - narrow.bias(), narrow.bias() + 1);
  const Real half_step = std::copysign(std::ldexp(0.5L, exponent - narrow.fraction_bits), value);
  return (from.format->encode(value + index % 2 * half_step) + index % 3 - 1) & ones(from.bits);
}

Operation conversion(std::string_view target, const Opcode& opcode) {
  const Type to = Type::named(opcode.from_end(1)), from = Type::named(opcode.from_end(0));
  const bool two_sources = to.elements > from.elements;
  Operation operation = plain_operation(target, opcode, to, std::vector(two_sources ? 2 : 1, from));
  const Convert convert = opcode.from_end(1) == "ue8m0x2"   ? to_scale(opcode, from)
                          : opcode.from_end(0) == "ue8m0x2" ? from_scale(opcode, to)
                          : to.format                       ? to_float(opcode, to, from)
                                                            : to_integer(opcode, to, from);
  // The first source makes the upper element.
  operation.model = [=](const Row& row, int element) {
    return convert(row[two_sources ? 1 - element : 0]);
  };
  if (to.format && from.format) {
    operation.trap = [=](Random& random, unsigned index) {
      return Row{near_boundary(to, from, random, index),
                 near_boundary(to, from, random, index + 601)};
    };
  }
  return operation;
}

}  // namespace

std::vector<Operation> conversion_operations() {
  std::vector<Operation> operations;
  for_each_form(
      {
          {"80", "cvt.<rn|rz><.relu|.satfinite|.relu.satfinite>.f16.f32"},
          {"80", "cvt.<rn|rz><|.relu><|.satfinite>.<bf16|f16x2|bf16x2>.f32"},
          {"90", "cvt.<rm|rp|rn.ftz|rz.ftz|rm.ftz|rp.ftz>.bf16.f32"},
          {"80", "cvt.rna<|.satfinite>.tf32.f32"},
          {"90", "cvt.<rn|rz><|.relu>.tf32.f32"},
          {"100", "cvt.<rn|rz>.satfinite<|.relu>.tf32.f32"},
          {"80", "cvt.f32.bf16"},
          {"90", "cvt.<ftz.f32|f64>.bf16"},
          {"90", "cvt<|.rn|.rz|.rm|.rp>.<f16.bf16|bf16.f16>"},
          {"90", "cvt<|.rni|.rzi|.rmi|.rpi>.bf16.bf16"},
          {"90", "cvt.<rni|rzi|rmi|rpi>.<u|s><8|16|32|64>.bf16"},
          {"90", "cvt.<rn|rz|rm|rp>.bf16.<u8|s8|u16|s16|u32|s32|u64|s64|f64>"},
          {"89", "cvt.rn.satfinite<|.relu>.<e4m3x2|e5m2x2>.<f32|f16x2>"},
          {"89", "cvt.rn<|.relu>.f16x2.<e4m3x2|e5m2x2>"},
          {"100a", "cvt.rn.satfinite<|.relu>.<e2m3x2|e3m2x2|e2m1x2>.f32"},
          {"100a", "cvt.rn<|.relu>.f16x2.<e2m3x2|e3m2x2|e2m1x2>"},
          {"100a", "cvt.<rz|rp><|.satfinite>.ue8m0x2.<f32|bf16x2>"},
          {"100a", "cvt.rn.bf16x2.ue8m0x2"},
          {"100f 9.1", "cvt.rn.satfinite<|.relu>.<e4m3x2|e5m2x2>.bf16x2"},
          {"100f 9.1", "cvt.rn.satfinite<|.relu>.<e2m3x2|e3m2x2|e2m1x2>.<f16x2|bf16x2>"},
          {"100f 9.2", "cvt.rn<|.relu>.bf16x2.<e4m3x2|e5m2x2|e2m1x2>"},
      },
      [&](auto target, const Opcode& opcode) { operations.push_back(conversion(target, opcode)); });
  return operations;
}

Recipes conversions() {
  Recipes recipes;
  for (const Operation& operation : conversion_operations()) {
    recipes.push_back(recipe_of(operation));
  }
  return recipes;
}

}  // namespace gpushim::cases
