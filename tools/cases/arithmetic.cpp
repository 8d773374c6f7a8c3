#include <cmath>

#include "operation.hpp"

namespace gpushim::cases {
namespace {

// Nearly equal magnitudes, which cancel or compare closely.
Row close_pair(const Type& type, Random& random) {
  const u64 a = type.sample(random), sign = random() % 2 ? type.format->sign() : 0;
  return {a, ((a ^ sign) + random() % 5 - 2) & ones(type.bits), type.sample(random)};
}

// a * b + c so near a tie that rounding to a wider format first would land on it.
Row double_rounding(const Format& format, Random& random, unsigned index) {
  const Real step = std::ldexp(Real{1}, -format.fraction_bits);
  const Real sign = random() % 2 ? 1 : -1, scale = 1 << random() % 15;
  const Real odd = 1 + step * (2 * (random() % 16) + 1);
  if (index % 2 == 0) {
    const u64 tiny = (1 + random() % 3) | (random() % 2 ? format.sign() : 0);
    return {format.encode(1.5 * sign), format.encode(odd * scale), tiny};
  }
  return {format.encode(sign * (1 + step)), format.encode((1 - step) * step / 2 * scale),
          format.encode(odd * scale)};
}

// add, sub, mul and fma, also in mixed precision, where the addend has the result's type.
Operation basic(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  const bool mixed = opcode.from_end(1) == "f32", fused = opcode.name() == "fma";
  const Type wide = mixed ? Type::named("f32") : type;
  Operation operation = plain_operation(
      target, opcode, wide, fused ? std::vector{type, type, wide} : std::vector{type, wide});
  // See "Where GPUs differ from the manual" in docs/internals/interpreter.md.
  const bool flushes_early =
      opcode.name() == "mul" && type.bits == 32 && opcode.has("ftz") && !opcode.has("rm");
  operation.model = [=, finish = Finish(opcode), name = opcode.name()](const Row& row, int) {
    const Real a = finish.source(type, row[0]), b = finish.source(fused ? type : wide, row[1]);
    const Real exact = fused           ? sum(a * b, finish.source(wide, row[2]), finish.rounding())
                       : name == "mul" ? a * b
                                       : sum(a, name == "sub" ? -b : b, finish.rounding());
    return finish.result(*wide.format,
                         flushes_early && std::abs(exact) < 0x1p-126 ? exact * 0 : exact);
  };
  if (!mixed) {
    operation.trap = [=](Random& random, unsigned index) {
      return fused ? double_rounding(*type.format, random, index) : close_pair(type, random);
    };
  }
  return operation;
}

Operation sign_change(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  Operation operation = plain_operation(target, opcode, type, {type});
  operation.model = [=, finish = Finish(opcode), negate = opcode.has("neg")](const Row& row, int) {
    const Real a = finish.source(type, row[0]);
    return finish.result(*type.format, negate ? -a : std::abs(a));
  };
  return operation;
}

Operation min_or_max(std::string_view target, const Opcode& opcode, int count) {
  const Type type = Type::named(opcode.from_end(0));
  Operation operation = plain_operation(target, opcode, type, std::vector(count, type));
  if (count == 3) operation.name += " of three";
  operation.model = [=, finish = Finish(opcode), maximum = opcode.has("max"),
                     nan_wins = opcode.has("NaN"), absolute = opcode.has("abs"),
                     xorsign = opcode.has("xorsign")](const Row& row, int) {
    Real best = 0;
    for (int s = 0; s < count; ++s) {
      const Real value = finish.source(type, absolute ? row[s] & ~type.format->sign() : row[s]);
      best = s == 0 ? value : extremum(maximum, best, value, nan_wins);
    }
    const bool negate = xorsign && ((row[0] ^ row[1]) & type.format->sign());
    return finish.result(*type.format, negate ? -best : best);
  };
  return operation;
}

// The manual's greatest error for a result of `exact`.
double tolerance(bool tanh, const Format& format, double exact) {
  const bool half = format.exponent_bits == 5;
  if (tanh && format.fraction_bits == 23) return std::abs(exact) * 0x1p-11;
  if (tanh) return half ? std::exp2(-10.987) : 0x1p-8;
  // No relative bound can hold among the subnormal f16, so allow one step there.
  return half ? std::max(exact * std::exp2(-9.9), 0x1p-24) : exact * 0x1p-7;
}

Operation approximation(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  Operation operation = plain_operation(target, opcode, type, {type});
  operation.model = [=, finish = Finish(opcode), tanh = opcode.has("tanh")](const Row& row, int) {
    const double a = finish.source(type, row[0]);
    const double exact = tanh ? std::tanh(a) : std::exp2(a);
    const Expected rounded = finish.result(*type.format, exact);
    const bool passed_through = type.bits == 32 && type.format->flushed(row[0]) != row[0];
    if (a == 0 || !std::isfinite(a) || std::isinf(exact) || passed_through) return rounded;
    return Expected{rounded.bits, type.format, exact, tolerance(tanh, *type.format, exact)};
  };
  if (type.bits == 32) {
    // Evenly through the exponents from 2^-16 to 2^4, where the ways to compute tanh change.
    operation.trap = [=](Random& random, unsigned index) {
      return Row{type.format->encode(std::exp2(index / 100.0 - 16) * (random() % 2 ? 1 : -1))};
    };
  }
  return operation;
}

bool compare(std::string_view relation, Real a, Real b) {
  const bool unordered = std::isnan(a) || std::isnan(b);
  if (relation == "num") return !unordered;
  if (relation == "nan") return unordered;
  if (unordered) return relation.size() == 3;
  const std::string_view order = relation.substr(0, 2);
  if (a == b) return order == "eq" || order == "le" || order == "ge";
  return order == "ne" || order[0] == (a < b ? 'l' : 'g');
}

// set and setp. The predicate that they combine with is negated.
Operation comparison(std::string_view target, const Opcode& opcode) {
  const Type from = Type::named(opcode.from_end(0));
  const bool predicate = opcode.name() == "setp";
  Type to = Type::named(predicate ? "pred" : opcode.from_end(1));
  if (from.elements == 2 && to.bits == 32) to = Type::named("u16x2");
  const std::string_view logic = opcode.which("and or xor");

  Operation operation = plain_operation(target, opcode, to, {from, from});
  if (!logic.empty()) {
    operation.sources.push_back({1});
    operation.text = replaced(operation.text, ";", ", !%c;");
  }
  if (predicate && from.elements == 2) {
    operation.results.push_back(to);
    operation.text = replaced(operation.text, "%x", "%x|%y");
  }
  const std::string relation(split(opcode.text(), '.')[1]);
  const u64 truth = to.format ? to.format->encode(1) : ones(to.bits);
  operation.model = [=, finish = Finish(opcode)](const Row& row, int) {
    bool holds = compare(relation, finish.source(from, row[0]), finish.source(from, row[1]));
    const bool other = row[2] == 0;
    if (logic == "and") holds = holds && other;
    if (logic == "or") holds = holds || other;
    if (logic == "xor") holds = holds != other;
    return Expected{holds ? truth : 0};
  };
  return operation;
}

}  // namespace

Recipes arithmetic() {
  Recipes recipes;
  const auto add = [&](auto make, auto... more) {
    return [&recipes, make, more...](std::string_view target, const Opcode& opcode) {
      recipes.push_back(recipe_of(make(target, opcode, more...)));
    };
  };
  for_each_form({{"53", "<add|sub|mul><|.rn><|.ftz><|.sat>.<f16|f16x2>"},
                 {"90", "<add|sub|mul><|.rn>.<bf16|bf16x2>"},
                 {"53", "fma.rn<|.ftz><|.sat>.<f16|f16x2>"},
                 {"80", "fma.rn<|.ftz>.relu.<f16|f16x2>"},
                 {"80", "fma.rn<|.relu>.<bf16|bf16x2>"},
                 {"100", "<add|sub|mul><|.rn|.rm><|.ftz>.f32x2"},
                 {"100", "fma.<rn|rz|rp><|.ftz>.f32x2"},
                 {"100", "<add|sub><|.rp|.rm><|.sat>.f32.<f16|bf16>"},
                 {"100", "fma.<rn|rm><|.sat>.f32.<f16|bf16>"}},
                add(basic));
  for_each_form({{"53", "<neg|abs><|.ftz>.f16"},
                 {"53", "neg<|.ftz>.f16x2"},
                 {"70", "abs<|.ftz>.f16x2"},
                 {"80", "<neg|abs>.<bf16|bf16x2>"}},
                add(sign_change));
  for_each_form({{"80", "<min|max><|.ftz><|.NaN>.<f16|f16x2>"},
                 {"80", "<min|max><|.ftz>.NaN.f32"},
                 {"80", "<min|max><|.NaN>.<bf16|bf16x2>"},
                 {"86", "<min|max><|.ftz><|.NaN>.xorsign.abs.<f16|f16x2|f32>"},
                 {"86", "<min|max><|.NaN>.xorsign.abs.<bf16|bf16x2>"}},
                add(min_or_max, 2));
  for_each_form({{"100", "<min|max><|.ftz><|.NaN><|.abs>.f32"}}, add(min_or_max, 3));
  for_each_form({{"75", "tanh.approx.<f32|f16|f16x2>"},
                 {"75", "ex2.approx.<f16|f16x2>"},
                 {"90", "<tanh.approx|ex2.approx.ftz>.<bf16|bf16x2>"}},
                add(approximation));
  return recipes;
}

Recipes comparisons() {
  Recipes recipes;
  for_each_form(
      {
          {"53", "setp.<eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan>.f16"},
          {"90", "setp.<eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan>.bf16"},
          {"53", "setp.<lt|nan|geu>.ftz.f16"},
          {"53", "setp.lt.<and|or|xor><|.ftz>.f16"},
          {"90", "setp.lt.<and|or|xor>.bf16"},
          {"53", "setp.<lt|lt.ftz|neu.and>.f16x2"},
          {"90", "setp.<lt|neu.and>.bf16x2"},
          {"53", "set.<eq.f16.b16|eq.f16.f16|lt.or.ftz.f16.f16|lt.or.ftz.f16.f32>"},
          {"53", "set.<eq|lt>.f16.<s32|u64|f32|f64>"},
          {"90", "set.eq.bf16.<b16|f16>"},
          {"90", "set.<eq|lt>.bf16.<s32|u64|f32|f64>"},
          {"53", "set.gtu.<u16|s16|u32|s32>.f16"},
          {"90", "set.gtu.<u16|s16|u32|s32>.bf16"},
          {"53", "set.le.<f16x2|ftz.u32|s32|xor.u32>.f16x2"},
          {"90", "set.le.<bf16x2|u32|xor.bf16x2>.bf16x2"},
      },
      [&](auto target, const Opcode& opcode) {
        recipes.push_back(recipe_of(comparison(target, opcode)));
      });
  return recipes;
}

}  // namespace gpushim::cases
