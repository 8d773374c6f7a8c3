#include <algorithm>
#include <utility>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

// One element of a register: its `index`th field of `width` bits.
struct Field {
  unsigned index = 0;
  unsigned width = 32;

  i64 read(u64 bits, bool is_signed) const {
    return extend(bits >> index * width, width, is_signed);
  }
  u64 merge(u64 into, u64 value) const {
    const u64 mask = ones(width) << index * width;
    return (into & ~mask) | (value << index * width & mask);
  }
};

// An operand with the parts that its selector names, lowest first.
struct Selected {
  Operand operand;
  std::vector<Field> parts;
  bool negated = false;
};

Selected take_selected(Decoder& d, bool written, std::string_view by_default,
                       unsigned source_bits) {
  Term term = d.next();
  const std::string_view selector = term.selector.empty() ? by_default : term.selector;
  Selected result{.negated = d.opcode() == "vmad" && std::exchange(term.negated, false)};
  term.selector = {};
  result.operand = written ? d.destination(term) : d.source(term, kB32);
  if (selector.empty()) result.parts.emplace_back();
  for (std::size_t i = selector.size(); i > 1; --i) {
    result.parts.push_back(
        {static_cast<unsigned>(selector[i - 1] - '0'), selector[0] == 'b' ? 8U : 16U});
    d.check(result.parts.back().index < source_bits / result.parts.back().width,
            "a selector is out of range");
  }
  d.check(!result.parts.empty() && (selector.empty() || selector[0] == 'b' || selector[0] == 'h'),
          "a selector is not known");
  return result;
}

using VideoOperation = std::function<i128(i64, i64)>;

VideoOperation take_operation(Decoder& d, std::string_view name) {
  if (name == "vset") {
    const unsigned accepted = 1 + d.require("lt eq le gt ne ge");
    return [=](i64 a, i64 b) { return field(accepted, (a >= b) + (a > b), 1); };
  }
  if (name == "vshl" || name == "vshr") {
    const bool clamp = d.require("wrap clamp");
    return [clamp, left = name == "vshl"](i64 a, i64 b) {
      const i64 count = clamp ? std::min<i64>(b, 32) : b & 31;
      return left ? i128{a} << count : i128{a} >> count;
    };
  }
  static constexpr std::pair<std::string_view, i64 (*)(i64, i64)> kPlain[] = {
      {"vadd", [](i64 a, i64 b) { return a + b; }},
      {"vsub", [](i64 a, i64 b) { return a - b; }},
      {"vabsdiff", [](i64 a, i64 b) { return std::abs(a - b); }},
      {"vavrg", [](i64 a, i64 b) { return (a + b + (a + b >= 0)) >> 1; }},
      {"vmin", [](i64 a, i64 b) { return std::min(a, b); }},
      {"vmax", [](i64 a, i64 b) { return std::max(a, b); }}};
  return std::ranges::find_if(kPlain, [&](const auto& row) { return row.first == name; })->second;
}

struct Signs {
  bool d, a, b;
};

Signs take_signs(Decoder& d) {
  const auto next = [&] { return d.require("u32 s32") == 1; };
  return {!d.opcode().starts_with("vset") && next(), next(), next()};
}

void emit_ternary(Decoder& d, Operand result, const std::array<Operand, 3>& inputs,
                  const std::function<u64(u32, u32, u32)>& function) {
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      warp.out(result)[lane] =
          function(warp.in(inputs[0])[lane], warp.in(inputs[1])[lane], warp.in(inputs[2])[lane]);
    }
  });
}

Selected take_scalar(Decoder& d, bool written = false) {
  Selected result = take_selected(d, written, "", 32);
  d.check(result.parts.size() == 1, "a selector is not known");
  return result;
}

void scalar(Decoder& d) {
  const Signs signs = take_signs(d);
  const VideoOperation operation = take_operation(d, d.opcode());
  const bool saturates = d.opcode() != "vset" && d.take("sat");
  const std::optional<unsigned> second = d.choose("add min max");
  const Selected result = take_scalar(d, true);
  const Selected a = take_scalar(d);
  const Selected b = take_scalar(d);
  const Field to = result.parts[0];
  const Operand c = second || to.width < 32 ? d.source() : d.constant(0);
  emit_ternary(d, result.operand, {a.operand, b.operand, c}, [=](u32 x, u32 y, u32 z) {
    const i128 exact = operation(a.parts[0].read(x, signs.a), b.parts[0].read(y, signs.b));
    const i64 value =
        saturates ? static_cast<i64>(saturate(exact, to.width, signs.d)) : extend(exact, 34, true);
    const i64 other = extend(z, 32, signs.d);
    return to.merge(z, second ? std::array{value + other, std::min(value, other),
                                           std::max(value, other)}[*second]
                              : value);
  });
}

void multiply_add(Decoder& d) {
  const Signs signs = take_signs(d);
  const bool plus_one = d.take("po");
  const bool saturates = d.take("sat");
  const std::optional<unsigned> scale = d.choose("shr7 shr15");
  const Operand result = d.destination();
  const Selected a = take_scalar(d);
  const Selected b = take_scalar(d);
  const Selected c = take_scalar(d);
  const bool negative = a.negated != b.negated;
  const bool is_signed = signs.a || signs.b || negative || c.negated;
  emit_ternary(d, result, {a.operand, b.operand, c.operand}, [=](u32 x, u32 y, u32 z) {
    const i128 product = i128{a.parts[0].read(x, signs.a)} * b.parts[0].read(y, signs.b);
    const i64 addend = extend(z, 32, is_signed);
    const i128 sum =
        ((negative ? -product : product) + (c.negated ? -addend : addend) + plus_one) >>
        (scale ? 7 + 8 * *scale : 0);
    return saturates ? saturate(sum, 32, is_signed) : static_cast<u64>(sum);
  });
}

void simd(Decoder& d) {
  const unsigned count = d.opcode().back() - '0';
  const unsigned width = 32 / count;
  const Signs signs = take_signs(d);
  const VideoOperation operation = take_operation(d, d.opcode().substr(0, d.opcode().size() - 1));
  const bool accumulates = d.take("add");
  const bool saturates = !accumulates && !d.opcode().starts_with("vset") && d.take("sat");
  const std::string_view low = count == 2 ? "h10" : "b3210";
  const Selected result = take_selected(d, true, low, 32);
  const Selected a = take_selected(d, false, low, 64);
  const Selected b = take_selected(d, false, count == 2 ? "h32" : "b7654", 64);
  d.check(a.parts.size() == count && b.parts.size() == count && result.parts[0].width == width,
          "a selector is not known");
  emit_ternary(d, result.operand, {a.operand, b.operand, d.source()}, [=](u32 x, u32 y, u64 total) {
    const u64 both = u64{y} << 32 | x;
    for (const Field& to : result.parts) {
      const i128 exact =
          operation(a.parts[to.index].read(both, signs.a), b.parts[to.index].read(both, signs.b));
      const u64 value = saturates ? saturate(exact, width, signs.d) : static_cast<u64>(exact);
      total = accumulates ? total + value : to.merge(total, value);
    }
    return total;
  });
}

constexpr Rule kVideoRules[] = {
    {"vadd vsub vabsdiff vmin vmax vshl vshr vset", scalar},
    {"vmad", multiply_add},
    {"vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 "
     "vabsdiff4 vmin4 vmax4 vset4",
     simd}};

}  // namespace

Rules video_rules() { return kVideoRules; }

}  // namespace simgpu::interp
