#include <algorithm>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kIntegers = "u16 u32 u64 s16 s32 s64";
constexpr std::string_view kIntegersOrPairs = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";
constexpr std::string_view kWords = "u32 s32 u64 s64";

enum class Part { kLow, kHigh, kWide };

u64 product(u64 a, u64 b, const Type& type, Part part) {
  if (part != Part::kHigh) return type.extended(a) * type.extended(b);
  __extension__ using u128 = unsigned __int128;
  return static_cast<u128>(type.number(a)) * static_cast<u128>(type.number(b)) >> type.width;
}

bool take_saturation(Decoder& d, const Type& type) {
  return type.is_signed() && type.width == 32 && d.take("sat");
}

// add.cc, addc, sub.cc, subc, mad.cc and madc. The manual has a subtraction set the flag when it
// borrows, but a GPU adds the complement and keeps the carry. That shows when the two are mixed.
void with_carry(Decoder& d) {
  const bool carry_in = d.opcode().ends_with('c');
  const bool carry_out = d.take("cc");
  const bool subtracts = d.opcode().starts_with("sub");
  const bool multiplies = d.opcode().starts_with("mad");
  const Part part = multiplies ? static_cast<Part>(d.require("lo hi")) : Part::kLow;
  const Type type = d.type(kWords);
  const Operand result = d.destination();
  const Operand a = d.source(type);
  const Operand factor = multiplies ? d.source(type) : d.constant(1);
  const Operand b = d.source(type);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      const i128 left =
          product(warp.in(a)[lane], warp.in(factor)[lane], type, part) & ones(type.width);
      const u64 right = (subtracts ? ~warp.in(b)[lane] : warp.in(b)[lane]) & ones(type.width);
      const i128 total = left + right + (carry_in ? field(warp.carry, lane, 1) : subtracts);
      warp.out(result)[lane] = static_cast<u64>(total);
      if (carry_out)
        warp.carry = (warp.carry & ~lane_bit(lane)) | Mask{total >> type.width != 0} << lane;
    }
  });
}

void add_or_subtract(Decoder& d) {
  const bool adds = d.opcode() == "add";
  const Type type = d.type(adds ? kIntegersOrPairs : kIntegers);
  if (take_saturation(d, type)) {
    d.compute(
        [=](u64 a, u64 b) {
          return saturate(type.number(a) + (adds ? type.number(b) : -type.number(b)), 32, true);
        },
        type, type);
  } else if (type.count == 2) {
    d.compute([](u64 a, u64 b) { return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16; }, type,
              type);
  } else if (adds) {
    d.compute(std::plus<u64>(), type, type);
  } else {
    d.compute(std::minus<u64>(), type, type);
  }
}

void multiply(Decoder& d) {
  const auto part = static_cast<Part>(d.require("lo hi wide"));
  const Type type = d.type(kIntegers);
  d.check(part != Part::kWide || type.width < 64, ".wide is for 16 and 32 bits");
  const auto whole = [=](u64 a, u64 b) { return type.extended(a) * type.extended(b); };
  if (part != Part::kHigh && d.opcode() == "mul") {
    d.compute(whole, type, type);
  } else if (part != Part::kHigh) {
    d.compute([=](u64 a, u64 b, u64 c) { return whole(a, b) + c; }, type, type, type);
  } else if (d.opcode() == "mul") {
    d.compute([=](u64 a, u64 b) { return product(a, b, type, part); }, type, type);
  } else if (take_saturation(d, type)) {
    d.compute(
        [=](u64 a, u64 b, u64 c) {
          return saturate(type.number(product(a, b, type, part)) + type.number(c), 32, true);
        },
        type, type, type);
  } else {
    d.compute([=](u64 a, u64 b, u64 c) { return product(a, b, type, part) + c; }, type, type, type);
  }
}

void multiply_24(Decoder& d) {
  const unsigned shift = d.require("lo hi") * 16;
  const Type type = d.type("u32 s32");
  const auto part = [=](u64 a, u64 b) -> u64 {
    return extend(a, 24, type.is_signed()) * extend(b, 24, type.is_signed()) >> shift;
  };
  if (d.opcode() == "mul24") return d.compute(part, type, type);
  const bool saturates = shift != 0 && take_saturation(d, type);
  d.compute(
      [=](u64 a, u64 b, u64 c) {
        const i128 sum = type.number(part(a, b)) + type.number(c);
        return saturates ? saturate(sum, 32, true) : static_cast<u64>(sum);
      },
      type, type, type);
}

void sum_of_difference(Decoder& d) {
  const Type type = d.type(kIntegers);
  d.compute(
      [=](u64 a, u64 b, u64 c) { return c + (type.number(a) < type.number(b) ? b - a : a - b); },
      type, type, type);
}

void divide_integers(Decoder& d) {
  const bool quotient = d.opcode() == "div";
  const Type type = d.type(kIntegers);
  d.compute(
      [=](u64 a, u64 b) -> u64 {
        const i128 divisor = type.number(b);
        if (divisor == 0) return ~u64{0};  // the ISA leaves it to the machine
        return quotient ? type.number(a) / divisor : type.number(a) % divisor;
      },
      type, type);
}

void change_integer_sign(Decoder& d) {
  const bool always = d.opcode() == "neg";
  const Type type = d.type("s16 s32 s64");
  d.compute([=](u64 a) { return always || type.number(a) < 0 ? -a : a; }, type);
}

void integer_min_or_max(Decoder& d) {
  const bool maximum = d.opcode() == "max";
  const Type type = d.type(kIntegersOrPairs);
  const bool relu = type.is_signed() && type.bytes() == 4 && d.take("relu");
  if (type.count == 1 && !relu) {
    // With the number at the top of a word, and biased if it has no sign, the order is i64's.
    const auto key = [spare = 64 - type.width, bias = u64{!type.is_signed()} << 63,
                      flip = -u64{maximum}](u64 a) {
      return static_cast<i64>(a << spare ^ bias ^ flip);
    };
    return d.compute([=](u64 a, u64 b) { return key(a) < key(b) ? a : b; }, type, type);
  }
  d.compute(
      [=](u64 a, u64 b) {
        u64 result = 0;
        for (unsigned i = 0; i < type.count; ++i) {
          const i128 x = type.number(type.element(a, i));
          const i128 y = type.number(type.element(b, i));
          const i128 chosen = (x > y) == maximum ? x : y;
          if (!relu || chosen > 0)
            result |= (static_cast<u64>(chosen) & ones(type.width)) << i * type.width;
        }
        return result;
      },
      type, type);
}

void dot_product(Decoder& d) {
  const unsigned count = d.opcode() == "dp4a" ? 4 : 2;
  const unsigned first_byte = count == 2 ? d.require("lo hi") * 2 : 0;
  const bool a_signed = d.type("u32 s32").is_signed();
  const bool b_signed = d.type("u32 s32").is_signed();
  const auto emit = [&]<unsigned kWidth>(std::integral_constant<unsigned, kWidth>) {
    d.compute(
        [=, a_sign = u32{a_signed} << (kWidth - 1), b_sign = u32{b_signed} << 7](u32 a, u32 b,
                                                                                 u32 sum) {
          b >>= first_byte * 8;
#pragma GCC unroll 4
          for (unsigned i = 0; i < 32 / kWidth; ++i) {
            sum += (((a >> i * kWidth & u32{ones(kWidth)}) ^ a_sign) - a_sign) *
                   (((b >> i * 8 & 0xff) ^ b_sign) - b_sign);
          }
          return sum;
        },
        kB32, kB32, kB32);
  };
  count == 4 ? emit(std::integral_constant<unsigned, 8>())
             : emit(std::integral_constant<unsigned, 16>());
}

constexpr Rule kIntegerRules[] = {
    {"add sub", add_or_subtract},    {"add sub mad", with_carry, "cc"},
    {"addc subc madc", with_carry},  {"mul mad", multiply},
    {"mul24 mad24", multiply_24},    {"sad", sum_of_difference},
    {"div rem", divide_integers},    {"abs neg", change_integer_sign},
    {"min max", integer_min_or_max}, {"dp4a dp2a", dot_product}};

}  // namespace

Rules integer_rules() { return kIntegerRules; }

}  // namespace simgpu::interp
