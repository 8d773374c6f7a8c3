
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kValues = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
constexpr std::string_view kComparable =
    "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 f16x2 bf16 bf16x2";

enum Outcome : unsigned { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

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
    a_ = d.source(type_);
    b_ = d.source(type_);
    other_ = combiner ? d.source(kPred) : d.constant(0);
  }

  unsigned elements() const { return type_.count; }
  bool test(const Warp& warp, unsigned lane, unsigned element) const {
    return accepted_ & outcome(type_.element(warp.in(a_)[lane], element),
                               type_.element(warp.in(b_)[lane], element));
  }
  bool combine(const Warp& warp, unsigned lane, bool result) const {
    return field(truth_table_, 2 * result + warp.holds(other_, lane), 1);
  }

 private:
  template <typename T>
  static unsigned order(T a, T b) {
    return (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
  }
  unsigned outcome(u64 a, u64 b) const {
    if (type_.is_signed()) return order<i64>(type_.extended(a), type_.extended(b));
    if (!type_.is_float()) return order(a, b);
    const Format& format = *type_.format;
    if (format.is_nan(a) || format.is_nan(b)) return kUnordered;
    return order(decode(flush_ ? format.flush(a) : a, format),
                 decode(flush_ ? format.flush(b) : b, format));
  }

  Type type_;
  unsigned accepted_ = 0;
  unsigned truth_table_ = 0;
  bool flush_ = false;
  Operand a_, b_, other_;
};

void set_predicate(Decoder& d) {
  const bool paired = d.peek().kind == Term::Kind::kPair;
  const auto results = d.destination_pair();
  const Comparison comparison(d);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const bool first = comparison.test(warp, lane, 0);
      const bool p = comparison.combine(warp, lane, first);
      if (paired) {
        const bool second = comparison.elements() == 2 ? comparison.test(warp, lane, 1) : !first;
        warp.out(results.second)[lane] = comparison.combine(warp, lane, second);
      }
      warp.out(results.first)[lane] = p;
    }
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
    for (const unsigned lane : warp.lanes()) {
      u64 value = 0;
      for (unsigned i = 0; i < comparison.elements(); ++i) {
        if (comparison.combine(warp, lane, comparison.test(warp, lane, i)))
          value |= truth << i * width;
      }
      warp.out(result)[lane] = value;
    }
  });
}

void select_by_predicate(Decoder& d) {
  const Type type = d.type(kValues);
  const Operand result = d.destination();
  const std::array choices{d.source(type), d.source(type)};
  const Operand condition = d.source(kPred);
  d.emit([=](Warp& warp) {
    const std::array values{&warp.in(choices[1]), &warp.in(choices[0])};
    for (const unsigned lane : warp.lanes())
      warp.out(result)[lane] = (*values[warp.holds(condition, lane)])[lane];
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
