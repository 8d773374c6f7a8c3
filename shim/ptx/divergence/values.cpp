#include "ptx/divergence/values.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace gpushim::ptx::divergence {
namespace {

using std::int64_t;
using std::uint64_t;

constexpr int kLaneNumberBits = 5;
// A loop can wear an alignment down a bit at a time, and each bit costs a pass.
constexpr int kMostZeros = 12;
constexpr uint64_t kUnbounded = Value::kUnbounded;
constexpr uint64_t kLargestBlock = 1024;
// A larger grid would overflow the int that a kernel makes of blockIdx.x * blockDim.x +
// threadIdx.x.
constexpr uint64_t kLargestGrid = (uint64_t{1} << 21) - 4;

template <typename Function>
LaneTable combine(const LaneTable& a, const LaneTable& b, Function function) {
  const auto in_lane = [&](int lane) -> int64_t {
    return function(uint64_t(a[lane]), uint64_t(b[lane]));
  };
  return a.is_uniform() && b.is_uniform() ? LaneTable(in_lane(0)) : LaneTable::of(in_lane);
}

LaneTable high_part(const LaneTable& table, int bits) {
  return combine(table, table, [&](int64_t a, int64_t) { return a >> std::min(bits, 63); });
}

uint64_t bits_of_any(const LaneTable& table) {
  uint64_t all = table[0];
  for (int lane = 1; lane < kWarpSize && !table.is_uniform(); ++lane) all |= table[lane];
  return all;
}

bool is_nonnegative(const LaneTable& table) {
  return static_cast<int64_t>(bits_of_any(table)) >= 0;
}
uint64_t bound_of(const Value& v) {
  return v.base != 0 ? kUnbounded
                     : std::min(v.most + std::min(bits_of_any(v.known), kUnbounded), kUnbounded);
}
bool is_nonnegative(const Value& v) { return bound_of(v) < kUnbounded; }
uint64_t bound_times(uint64_t a, uint64_t b) {
  return b != 0 && a >= kUnbounded / b ? kUnbounded : a * b;
}
bool is_constant(const Value& v) { return v.is_exact() && v.known.is_uniform(); }
int low_zeros(const Value& v) { return std::min(v.zeros, std::countr_zero(bits_of_any(v.known))); }
uint64_t low_mask(int bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; }

Value unknown(LaneBits varies, int zeros = 0, uint64_t most = kUnbounded,
              LaneTable known = LaneTable()) {
  return {0, varies, std::min(zeros, kMostZeros), std::min(most, kUnbounded), std::move(known)};
}

Value exact(const LaneTable& table, int bits, bool is_signed = true) {
  Value v{.zeros = Value::kExact, .most = 0};
  v.known = combine(table, table, [&](uint64_t a, uint64_t) { return extend(a, bits, is_signed); });
  v.may_be_true = lanes_where([&](int lane) { return v.known[lane] != 0; });
  v.may_be_false = ~v.may_be_true;
  return v;
}

Value exact(int64_t number) { return exact(LaneTable(number), 64); }

Value object(uint64_t name) {
  return {.base = Value::kNamed | name, .zeros = Value::kExact, .most = 0};
}

Value truth(LaneBits varies, Mask may_be_true, Mask may_be_false) {
  if ((may_be_true & may_be_false) == 0)
    return exact(LaneTable::of([&](int lane) { return may_be_true >> lane & 1; }), 1);
  return {.unknown_varies = varies, .may_be_true = may_be_true, .may_be_false = may_be_false};
}

// An input as a number of the op's type.
Value operand(const Op& op, const Value& v, bool is_signed) {
  if (v.is_exact()) return exact(v.known, op.bits, is_signed);
  if (v.base == 0) return v;
  return unknown(v.unknown_varies, 0, kUnbounded, v.known);
}

Value sum(const Value& a, const Value& b, const Op& op, Id id) {
  const bool adds = op.code == Code::kAdd;
  LaneTable known =
      combine(a.known, b.known, [&](uint64_t x, uint64_t y) { return adds ? x + y : x - y; });
  if (a.is_exact() && b.is_exact()) return exact(known, op.bits);
  const LaneBits varies = a.unknown_varies | b.unknown_varies;
  if (b.base != 0 && (a.base != 0 || !adds)) return {id, varies, 0, kUnbounded, std::move(known)};
  return {a.base | b.base, varies, std::min(a.zeros, b.zeros),
          adds || b.is_exact() ? std::min(a.most + b.most, kUnbounded) : kUnbounded,
          std::move(known)};
}

Value product(const Value& a, const Value& b, int bits) {
  LaneTable known = combine(a.known, b.known, std::multiplies());
  if (a.is_exact() && b.is_exact()) return exact(known, bits);
  const int zeros = low_zeros(a) + low_zeros(b);
  if (!is_constant(a) && !is_constant(b))
    return unknown(a.varies() | b.varies(), zeros, bound_times(bound_of(a), bound_of(b)));
  const auto& [factor, other] = is_constant(a) ? std::tie(a, b) : std::tie(b, a);
  return unknown(other.unknown_varies, other.zeros + low_zeros(factor),
                 bound_times(other.most, bound_of(factor)), std::move(known));
}

Value shifted_right(const Value& a, uint64_t count, const Op& op) {
  const int by = static_cast<int>(std::min<uint64_t>(count, 63));
  if (a.is_exact() && (op.is_signed || is_nonnegative(a)))
    return exact(high_part(a.known, by), op.bits);
  if (a.is_exact())
    return exact(combine(a.known, a.known, [&](uint64_t x, uint64_t) { return x >> by; }), 64);
  // The sign, which a signed division by a power of two starts with.
  if (by >= op.bits - 1 && is_nonnegative(a)) return exact(0);
  const uint64_t most = is_nonnegative(a) ? bound_of(a) >> by
                        : op.is_signed    ? kUnbounded
                                          : low_mask(op.bits) >> by;
  if (by <= a.zeros && (op.is_signed || is_nonnegative(a.known)))
    return unknown(a.unknown_varies, a.zeros - by, most, high_part(a.known, by));
  return unknown(a.unknown_varies | high_part(a.known, std::min(by, a.zeros)).varies(), 0, most);
}

// Below the unknown parts the bits are known, and nothing carries out of them.
Value bitwise(const Value& a, const Value& b, Code code, int bits) {
  const LaneTable both = combine(a.known, b.known, [&](uint64_t x, uint64_t y) {
    return code == Code::kAnd ? x & y : code == Code::kOr ? x | y : x ^ y;
  });
  const int zeros = std::min(a.zeros, b.zeros);
  const LaneTable low = combine(both, LaneTable(low_mask(zeros)), std::bit_and());
  const LaneTable high_a = high_part(a.known, zeros);
  const LaneTable high_b = high_part(b.known, zeros);
  const bool masks_off = code == Code::kAnd && ((a.is_exact() && bits_of_any(high_a) == 0) ||
                                                (b.is_exact() && bits_of_any(high_b) == 0));
  if (zeros == Value::kExact || masks_off) return exact(low, bits);
  const LaneBits varies = a.unknown_varies | b.unknown_varies | high_a.varies() | high_b.varies();
  if (code != Code::kAnd) return unknown(varies, zeros, bound_of(a) + bound_of(b), low);
  Value v = unknown(varies, std::max({zeros, low_zeros(a), low_zeros(b)}),
                    std::min(bound_of(a), bound_of(b)), low);
  v.may_be_true = a.may_be_true & b.may_be_true;
  return v;
}

Value logic(const Value& a, const Value& b, Code code) {
  const LaneBits varies = a.varies() | b.varies();
  if (code == Code::kAnd)
    return truth(varies, a.may_be_true & b.may_be_true, a.may_be_false | b.may_be_false);
  if (code == Code::kOr)
    return truth(varies, a.may_be_true | b.may_be_true, a.may_be_false & b.may_be_false);
  return truth(varies, (a.may_be_true & b.may_be_false) | (a.may_be_false & b.may_be_true),
               (a.may_be_true & b.may_be_true) | (a.may_be_false & b.may_be_false));
}

Value quotient(const Value& a, const Value& b, const Op& op) {
  const bool divides = op.code == Code::kDivide;
  if (!is_constant(b) || b.known[0] <= 0 || (op.is_signed && !is_nonnegative(a)))
    return unknown(a.varies() | b.varies());
  const uint64_t divisor = b.known[0];
  if (a.is_exact()) {
    return exact(
        combine(a.known, b.known, [&](uint64_t x, uint64_t y) { return divides ? x / y : x % y; }),
        op.bits);
  }
  if (std::has_single_bit(divisor) && !divides)
    return bitwise(a, exact(divisor - 1), Code::kAnd, op.bits);
  const Value coarse = shifted_right(a, std::countr_zero(divisor), op);
  return std::has_single_bit(divisor) ? coarse
                                      : unknown((divides ? coarse : a).varies(), 0, bound_of(a));
}

Value equal(const Value& a, const Value& b) {
  const LaneTable difference = combine(a.known, b.known, std::minus());
  const uint64_t decided = low_mask(std::min(a.zeros, b.zeros));
  const Mask may_be_same = lanes_where([&](int lane) { return (difference[lane] & decided) == 0; });
  if (a.is_exact() && b.is_exact()) return truth(0, may_be_same, ~may_be_same);
  Value v =
      truth(a.unknown_varies | b.unknown_varies | difference.varies(), may_be_same, kAllLanes);
  if (b != exact(0)) return v;
  return truth(v.varies(), v.may_be_true & a.may_be_false, a.may_be_true);
}

Value less(const Value& a, const Value& b, const Op& op) {
  const auto holds = [&](int lane) {
    return op.is_signed ? a.known[lane] < b.known[lane]
                        : uint64_t(a.known[lane]) < uint64_t(b.known[lane]);
  };
  const Mask by_known = lanes_where(holds);
  if (a.is_exact() && b.is_exact()) return truth(0, by_known, ~by_known);
  const int zeros = std::min(a.zeros, b.zeros);
  LaneBits varies = a.unknown_varies | b.unknown_varies |
                    high_part(combine(a.known, b.known, std::minus()), zeros).varies();
  // As in `tid - 16 < 16`, only some lanes may wrap round.
  for (const Value* side : {&a, &b}) {
    if (!op.is_signed && !side->is_exact() && !is_nonnegative(side->known))
      varies |= high_part(side->known, side->zeros).varies();
  }
  return truth(varies, b.is_exact() && is_nonnegative(a) ? by_known : kAllLanes,
               a.is_exact() && is_nonnegative(b) ? ~by_known : kAllLanes);
}

Value selected(const Value& condition, const Value& a, const Value& b, const Op& op, Id id) {
  if (condition.may_be_false == 0) return a;
  if (condition.may_be_true == 0) return b;
  if (condition.is_exact() && a.is_exact() && b.is_exact()) {
    return exact(
        LaneTable::of([&](int lane) { return (condition.known[lane] ? a : b).known[lane]; }),
        op.bits);
  }
  Value v = scattered(either(a, b, id), condition.varies());
  v.may_be_true =
      (condition.may_be_true & a.may_be_true) | (condition.may_be_false & b.may_be_true);
  v.may_be_false =
      (condition.may_be_true & a.may_be_false) | (condition.may_be_false & b.may_be_false);
  return v;
}

Value converted(const Value& given, const Op& op) {
  const Value a = operand(op, given, op.is_signed);
  const int bits = static_cast<int>(op.number);
  if (a.is_exact()) return exact(a.known, bits);
  Value v = a;
  if (std::min<int>(bits, op.bits) < 32) {
    v = bitwise(a, exact(low_mask(std::min<int>(bits, op.bits))), Code::kAnd, 64);
    if (op.is_signed) v = unknown(v.varies());
    v.may_be_true = a.may_be_true;
  }
  if (bits > op.bits && !op.is_signed && is_nonnegative(v.known))
    v.most = std::min(v.most, low_mask(op.bits));
  if (op.bits == 64 && bits < 64) v.may_be_false = kAllLanes;
  if (bits >= 32 && op.bits >= 32) v.base = given.base;
  return v;
}

// Lanes that load from one address together get one value.
Value loaded(const Op& op, Id id, std::span<const Value> inputs) {
  Value v;
  for (const Value& input : inputs) v.unknown_varies |= input.varies();
  const Value& address = inputs[0];
  const bool is_parameter = op.space == Space::kConstant && (address.base & Value::kNamed) != 0 &&
                            address.zeros == Value::kExact && v.unknown_varies == 0;
  const uint64_t name = address.base * 65599 + address.known[0] + op.number;
  if (op.bits == 64 && is_parameter) return object(name);
  if (op.bits == 64) v.base = id;
  return v;
}

Value broadcast(std::span<const Value> inputs) {
  const Value& bounds = inputs[3];
  if (inputs[1].varies() == 0) return unknown(0);
  if (!is_constant(bounds) || (bounds.known[0] & kEveryLaneBit) != kEveryLaneBit)
    return unknown(kEveryLaneBit);
  return unknown(inputs[2].varies() | (bounds.known[0] >> 8 & kEveryLaneBit));
}

Value special(const Op& op, Id id, BlockShape shape) {
  const LaneTable lanes = LaneTable::of([](int lane) { return lane; });
  const LaneBits across_rows = shape == BlockShape::kAny ? kEveryLaneBit : 0;
  switch (op.code) {
    case Code::kConstant:
      return exact(op.number);
    case Code::kVariable:
    case Code::kFrame:
      return object(uint64_t{id} << 20);
    case Code::kLane:
      return exact(lanes, 32);
    case Code::kThreadX:
      return across_rows ? unknown(across_rows, 0, kLargestBlock)
                         : unknown(0, kLaneNumberBits, kLargestBlock, lanes);
    case Code::kThreadYZ:
      return unknown(across_rows, 0, kLargestBlock);
    case Code::kBlockWidth:
      return unknown(0, shape == BlockShape::kRowsOfWarps ? kLaneNumberBits : 0, kLargestBlock);
    case Code::kGridIndex:
      return unknown(0, 0, kLargestGrid);
    default:
      return unknown(op.code == Code::kVarying ? kEveryLaneBit : 0);
  }
}

Value arithmetic(const Op& op, std::span<const Value> inputs) {
  const bool by_sign = op.code == Code::kLess || op.code == Code::kShiftRight ||
                       op.code == Code::kDivide || op.code == Code::kRemainder;
  const Value a = operand(op, inputs[0], op.is_signed || !by_sign);
  const Value b = operand(op, inputs[1], op.is_signed || !by_sign);
  switch (op.code) {
    case Code::kMultiply:
      return product(a, b, op.bits);
    case Code::kDivide:
    case Code::kRemainder:
      return quotient(a, b, op);
    case Code::kShiftLeft: {
      if (!b.is_exact()) return unknown(a.varies() | b.varies(), low_zeros(a));
      const auto power = [](uint64_t n, uint64_t) { return n < 64 ? uint64_t{1} << n : 0; };
      return product(a, exact(combine(b.known, b.known, power), 64), op.bits);
    }
    case Code::kShiftRight:
      if (is_constant(b)) return shifted_right(a, b.known[0], op);
      return unknown(a.varies() | b.varies());
    case Code::kEqual:
      return equal(a, b);
    case Code::kLess:
      return less(a, b, op);
    default:
      return op.bits == 1 ? logic(a, b, op.code) : bitwise(a, b, op.code, op.bits);
  }
}

Value result_of(const Op& op, Id id, std::span<const Value> inputs, BlockShape shape) {
  if (op.code <= Code::kVarying) return special(op, id, shape);
  if (op.code >= Code::kMultiply && op.code <= Code::kLess && op.code != Code::kNot)
    return arithmetic(op, inputs);
  LaneBits varies = 0;
  for (const Value& input : inputs) varies |= input.varies();
  switch (op.code) {
    case Code::kBranch:
      return inputs[0];
    case Code::kConvert:
      return converted(inputs[0], op);
    case Code::kAdd:
    case Code::kSubtract:
      return sum(inputs[0], inputs[1], op, id);
    case Code::kNot:
      if (op.bits == 1) return truth(varies, inputs[0].may_be_false, inputs[0].may_be_true);
      return bitwise(operand(op, inputs[0], true), exact(-1), Code::kXor, op.bits);
    case Code::kSelect:
      return selected(inputs[0], inputs[1], inputs[2], op, id);
    case Code::kLoad:
      return loaded(op, id, inputs);
    case Code::kBallot:
    case Code::kVote:
    case Code::kBarrier:
      return unknown(inputs[0].varies());
    case Code::kBroadcast:
      return broadcast(inputs);
    case Code::kShuffle:
      return unknown(inputs[1].varies() == 0 ? 0 : kEveryLaneBit);
    case Code::kFloatEqual:
    case Code::kOther:
    case Code::kActiveMask:
      return {.base = varies != 0 && op.bits == 64 ? id : 0, .unknown_varies = varies};
    default:
      return {.base = op.bits == 64 ? id : 0, .unknown_varies = kEveryLaneBit};
  }
}

}  // namespace

int64_t extend(uint64_t number, int bits, bool is_signed) {
  const int spare = 64 - std::clamp(bits, 1, 64);
  return is_signed ? static_cast<int64_t>(number << spare) >> spare
                   : int64_t(number << spare >> spare);
}

LaneBits LaneTable::varies() const {
  LaneBits bits = 0;
  for (std::size_t lane = 0; lane < all_.size(); ++lane) {
    for (int bit = 1; bit < kWarpSize; bit *= 2) bits |= all_[lane] != all_[lane ^ bit] ? bit : 0;
  }
  return bits;
}

Value evaluate(const Op& op, Id id, std::span<const Value> inputs, BlockShape shape) {
  Value v = result_of(op, id, inputs, shape);
  const int bits = op.code == Code::kConvert ? static_cast<int>(op.number) : op.bits;
  const bool may_overflow = bound_of(v) > low_mask(bits - 1) || !is_nonnegative(v);
  if (v.zeros != Value::kExact && v.base == 0 && may_overflow) v.most = kUnbounded;
  return v;
}

Value either(const Value& a, const Value& b, Id id) {
  Value v = a;
  const LaneTable difference = combine(b.known, a.known, std::minus());
  v.unknown_varies |= b.unknown_varies | difference.varies();
  v.zeros = std::min({a.zeros, b.zeros, std::countr_zero(bits_of_any(difference))});
  if (v.zeros != Value::kExact) v.zeros = std::min(v.zeros, kMostZeros);
  // It grows in large steps, so that a loop's counter takes few passes.
  const uint64_t most = b.most + std::min(bits_of_any(difference), kUnbounded);
  if (most > a.most)
    v.most = most <= kLargestGrid && a.most <= kLargestBlock ? kLargestGrid : kUnbounded;
  if (a.base != b.base) v = {id, v.unknown_varies, 0, kUnbounded, a.known};
  v.may_be_true = a.may_be_true | b.may_be_true;
  v.may_be_false = a.may_be_false | b.may_be_false;
  return v;
}

Value scattered(Value value, LaneBits varies) {
  const bool is_fixed =
      value.zeros == Value::kExact && (value.base == 0 || value.base >= Value::kNamed);
  if (!is_fixed) value.unknown_varies |= varies;
  return value;
}

}  // namespace gpushim::ptx::divergence
