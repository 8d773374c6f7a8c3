#include <algorithm>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kValues = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
constexpr std::string_view kComparable =
    "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 f16x2 bf16 bf16x2";

enum Outcome : u64 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

// The relation and the Boolean operator of set and setp.
class Comparison {
 public:
  // Takes the modifiers from the source type on, and the operands after the destination.
  explicit Comparison(Decoder& d, bool may_flush = false) : type_(d.type(kComparable)) {
    // Each list is in the order of the sets of outcomes that its relations accept.
    if (type_.is_float()) {
      accepted_ = 1 + d.require("lt eq le gt ne ge num nan ltu equ leu gtu neu geu");
    } else if (type_.kind == Type::Kind::kBits) {
      accepted_ = d.require("ne eq") ? kEqual : kLess | kGreater;
    } else {
      const bool has_unsigned_name = !type_.is_signed() && d.has("lo ls hi hs");
      accepted_ = 1 + d.require(has_unsigned_name ? "lo eq ls hi ne hs" : "lt eq le gt ne ge");
    }
    flush_ = (may_flush || type_.format == &kF32 || type_.format == &kF16) && d.take("ftz") &&
             type_.format != &kF64;
    const std::optional<unsigned> combiner = d.choose("and or xor");
    constexpr unsigned kTruthTables[] = {0b1000, 0b1110, 0b0110};
    truth_table_ = kTruthTables[combiner.value_or(1)];
    combines_ = combiner.has_value();
    a_ = d.source(type_);
    b_ = d.source(type_);
    other_ = combiner ? d.source(kPred) : d.constant(0);
  }

  unsigned elements() const { return type_.count; }
  // 1 in each active lane where the relation holds for that element, and otherwise 0.
  void test(const Warp& warp, unsigned element, Lanes& out) const {
    const auto run = [&](auto outcome) {
      map_lanes(
          warp.active(), out,
          [=, accepted = u64{accepted_}, shift = element * type_.width](u64 a, u64 b) -> u64 {
            return (accepted & outcome(a >> shift, b >> shift)) != 0;
          },
          warp.in(a_), warp.in(b_));
    };
    if (!type_.is_float()) {
      // With the number at the top of a word, and biased if it has no sign, the order is i64's.
      return run([spare = 64 - type_.width, bias = u64{!type_.is_signed()} << 63](u64 a, u64 b) {
        return order(static_cast<i64>(a << spare ^ bias), static_cast<i64>(b << spare ^ bias));
      });
    }
    const Format& format = *type_.format;
    run([sign = format.sign(), infinity = static_cast<i64>(format.infinity()),
         least = i64{1} << (flush_ ? format.fraction_bits : 0)](u64 a, u64 b) {
      const auto magnitude = [&](u64 bits) { return static_cast<i64>(bits & (sign - 1)); };
      const auto number = [&](u64 bits) {
        const i64 size = magnitude(bits) < least ? 0 : magnitude(bits);
        return (bits & sign) != 0 ? -size : size;
      };
      const u64 ordered = order(number(a), number(b));
      return std::max(magnitude(a), magnitude(b)) > infinity ? kUnordered : ordered;
    });
  }

  // Applies the Boolean operator to what test() gave, or to its opposite.
  void combine(const Warp& warp, const Lanes& tested, bool opposite, Lanes& out) const {
    map_lanes(
        warp.active(), out,
        [table = u64{truth_table_}, flips = u64{2U * opposite + other_.negated}](u64 a, u64 b) {
          return table >> ((2 * a + (b & 1)) ^ flips) & 1;
        },
        tested, warp.in(other_));
  }
  bool combines() const { return combines_; }

 private:
  static u64 order(i64 a, i64 b) { return a < b ? kLess : a > b ? kGreater : kEqual; }

  Type type_;
  unsigned accepted_ = 0;
  unsigned truth_table_ = 0;
  bool flush_ = false;
  bool combines_ = false;
  Operand a_, b_, other_;
};

void set_predicate(Decoder& d) {
  const bool paired = d.peek().kind == Term::Kind::kPair;
  const auto results = d.destination_pair();
  const Comparison comparison(d);
  if (!paired && !comparison.combines())
    return d.emit([=](Warp& warp) { comparison.test(warp, 0, warp.out(results.first)); });
  d.emit([=](Warp& warp) {
    Lanes first;
    Lanes second;
    comparison.test(warp, 0, first);
    const bool packed = comparison.elements() == 2;
    if (packed) comparison.test(warp, 1, second);
    comparison.combine(warp, packed ? second : first, !packed, second);
    comparison.combine(warp, first, false, first);
    map_lanes(warp.active(), warp.out(results.second), std::identity(), second);
    map_lanes(warp.active(), warp.out(results.first), std::identity(), first);
  });
}

void set_value(Decoder& d) {
  const Type type = d.type("u16 s16 u32 s32 f32 f16 f16x2 bf16 bf16x2");
  const Operand result = d.destination();
  const Comparison comparison(d, type.format == &kF16);
  const unsigned width = type.bytes() * 8 / comparison.elements();
  d.check(!type.is_float() || width == type.width, "the types do not fit each other");
  const u64 truth = type.is_float() ? type.format->one() : ones(width);
  d.emit([=](Warp& warp) {
    std::array<Lanes, 2> holds{};
    for (unsigned i = 0; i < comparison.elements(); ++i) {
      comparison.test(warp, i, holds[i]);
      comparison.combine(warp, holds[i], false, holds[i]);
    }
    for (const unsigned lane : warp.lanes())
      warp.out(result)[lane] = holds[0][lane] * truth | holds[1][lane] * truth << width;
  });
}

void select_by_predicate(Decoder& d) {
  const Type type = d.type(kValues);
  const Operand result = d.destination();
  const std::array choices{d.source(type), d.source(type)};
  const Operand condition = d.source(kPred);
  d.emit([=](Warp& warp) {
    warp.compute(
        result, [](u64 a, u64 b, u64 c) { return b ^ ((a ^ b) & -(c & 1)); },
        choices[condition.negated], choices[!condition.negated], condition);
  });
}

void select_by_sign(Decoder& d) {
  const Type type = d.type(kValues);
  const Type tested = d.type("s32 f32");
  const bool flush = tested.is_float() && d.take("ftz");
  d.compute(
      [=](u64 a, u64 b, u64 c) {
        if (!tested.is_float()) return tested.number(c) >= 0 ? a : b;
        return as_f32(flush ? kF32.flush(c) : c) >= 0 ? a : b;
      },
      type, type, tested);
}

constexpr Rule kCompareRules[] = {{"setp", set_predicate},
                                  {"set", set_value},
                                  {"selp", select_by_predicate},
                                  {"slct", select_by_sign}};

}  // namespace

Rules compare_rules() { return kCompareRules; }

}  // namespace simgpu::interp
