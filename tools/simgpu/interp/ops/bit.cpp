#include <algorithm>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kLogical = "pred b16 b32 b64";

void logic(Decoder& d) {
  const Type type = d.type(kLogical);
  const Operand result = d.destination();
  const Operand a = d.source(type);
  const Operand b = d.opcode() == "not" ? d.constant(~u64{0}) : d.source(type);
  const auto emit = [&](auto operation) {
    d.emit([=](Warp& warp) {
      warp.compute(
          result,
          [=, flip_a = u64{a.negated}, flip_b = u64{b.negated}](u64 x, u64 y) {
            return operation(x ^ flip_a, y ^ flip_b);
          },
          a, b);
    });
  };
  if (d.opcode() == "and") return emit(std::bit_and<u64>());
  if (d.opcode() == "or") return emit(std::bit_or<u64>());
  emit(std::bit_xor<u64>());
}

void logical_not(Decoder& d) {
  const Type type = d.type("b16 b32 b64");
  d.compute([=](u64 a) -> u64 { return type.extended(a) == 0; }, type);
}

void look_up_table(Decoder& d) {
  const std::optional<unsigned> conjunction = d.choose("or and");
  d.require("b32");
  const auto results = d.destination_pair();
  const std::array inputs{d.source(), d.source(), d.source()};
  const u64 table = d.immediate();
  const Operand other = conjunction ? d.source(kPred) : d.constant(0);
  d.emit([=](Warp& warp) {
    for (const unsigned lane : warp.lanes()) {
      u32 value = 0;
      for (const unsigned row : LanesOf{static_cast<u32>(table & 0xff)}) {
        u32 matches = ~u32{0};
        for (unsigned i = 0; i < 3; ++i) {
          const u64 input = warp.in(inputs[i])[lane];
          matches &= field(row, 2 - i, 1) ? input : ~input;
        }
        value |= matches;
      }
      const bool q = warp.holds(other, lane);
      warp.out(results.first)[lane] = value;
      warp.out(results.second)[lane] = conjunction == 1 ? value != 0 && q : value != 0 || q;
    }
  });
}

void shift_left(Decoder& d) {
  const Type type = d.type("b16 b32 b64");
  d.compute([](u64 a, u64 count) { return a << count % 64 & -u64{(count & ones(32)) < 64}; }, type,
            kB32);
}

u64 shifted_down(u64 a, u64 count, const Type& type) {
  const u64 fill = -(type.extended(a) >> 63 & u64{type.is_signed()});
  return ((type.extended(a) ^ fill) >> count % 64 & -u64{count < 64}) ^ fill;
}

void shift_right(Decoder& d) {
  const Type type = d.type("b16 b32 b64 u16 u32 u64 s16 s32 s64");
  d.compute([=](u64 a, u64 count) { return shifted_down(a, count & ones(32), type); }, type, kB32);
}

// A count of bits under .clamp or .wrap.
unsigned limited(u32 count, bool clamp) { return clamp ? std::min(count, 32U) : count % 32; }

void funnel_shift(Decoder& d) {
  const bool left = d.require("r l");
  const bool clamp = d.require("wrap clamp");
  d.require("b32");
  d.compute(
      [=](u32 low, u64 high, u32 count) {
        const unsigned shift = limited(count, clamp);
        return (high << 32 | low) >> (left ? 32 - shift : shift);
      },
      kB32, kB32, kB32);
}

void count_bits(Decoder& d) {
  const Type type = d.type("b32 b64");
  if (d.opcode() == "popc")
    return d.compute([=](u64 a) -> u64 { return std::popcount(type.extended(a)); }, type);
  d.compute([=](u64 a) -> u64 { return type.width - std::bit_width(type.extended(a)); }, type);
}

void find_leading_bit(Decoder& d) {
  const bool shift_amount = d.take("shiftamt");
  const Type type = d.type("u32 u64 s32 s64");
  d.compute(
      [=](u64 a) -> u64 {
        const u64 length =
            std::bit_width(type.number(a) < 0 ? ~type.extended(a) : type.extended(a));
        return shift_amount && length != 0 ? type.width - length : length - 1;
      },
      type);
}

void find_nth_bit(Decoder& d) {
  d.require("b32");
  d.compute(
      [](u64 mask, u32 base, std::int32_t offset) -> u64 {
        if (offset == 0) return base < 32 && field(mask, base, 1) ? base : ~u64{0};
        i64 wanted = std::abs(i64{offset});
        for (u32 position = base; position < 32; position += offset > 0 ? 1 : -1) {
          if (field(mask, position, 1) && --wanted == 0) return position;
        }
        return ~u64{0};
      },
      kB32, kB32, kB32);
}

void reverse_bits(Decoder& d) {
  const Type type = d.type("b32 b64");
  d.compute(
      [=](u64 a) {
        u64 result = 0;
        for (unsigned i = 0; i < type.width; ++i) result = result << 1 | field(a, i, 1);
        return result;
      },
      type);
}

// The manual takes 8 bits of a field's position and length. For 64-bit types a GPU takes all 32.
u64 field_operand(u64 value, const Type& type) { return value & ones(type.width == 64 ? 32 : 8); }

void extract_field(Decoder& d) {
  const Type type = d.type("u32 u64 s32 s64");
  d.compute(
      [=](u64 a, u64 b, u64 c) -> u64 {
        const u64 length = std::min<u64>(field_operand(c, type), 64);
        if (length == 0) return 0;
        return extend(shifted_down(a, field_operand(b, type), type), length, type.is_signed());
      },
      type, kB32, kB32);
}

void insert_field(Decoder& d) {
  const Type type = d.type("b32 b64");
  d.compute(
      [=](u64 a, u64 b, u64 c, u64 length) {
        const u64 position = field_operand(c, type);
        if (position > 63) return b;
        const u64 mask = ones(field_operand(length, type)) << position;
        return (b & ~mask) | (a << position & mask);
      },
      type, type, kB32, kB32);
}

void extend_field(Decoder& d) {
  const bool clamp = d.require("wrap clamp");
  const Type type = d.type("u32 s32");
  d.compute(
      [=](u64 a, u32 count) -> u64 {
        const unsigned width = limited(count, clamp);
        return width == 0 ? 0 : extend(a, width, type.is_signed());
      },
      type, kB32);
}

void bit_mask(Decoder& d) {
  const bool clamp = d.require("wrap clamp");
  d.require("b32");
  d.compute([=](u32 position,
                u32 width) { return ones(limited(width, clamp)) << limited(position, clamp); },
            kB32, kB32);
}

void permute(Decoder& d) {
  // Each mode, as the selector of the plain form for each value of c's low two bits.
  static constexpr u32 kSelectors[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const std::optional<unsigned> mode = d.choose("f4e b4e rc8 ecl ecr rc16");
  d.require("b32");
  const auto plain = [](u64 a, u64 b, u64 selector) {
    u64 result = 0;
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; ++i) {
      const u64 byte = (b << 32 | (a & ones(32))) >> field(selector, 4 * i, 3) * 8;
      const u64 copies_sign = -field(selector, 4 * i + 3, 1);
      result |= (((byte & ~copies_sign) | (-field(byte, 7, 1) & copies_sign)) & 0xff) << 8 * i;
    }
    return result;
  };
  if (!mode) return d.compute(plain, kB32, kB32, kB32);
  d.compute([=](u64 a, u64 b, u64 c) { return plain(a, b, kSelectors[*mode][c & 3]); }, kB32, kB32,
            kB32);
}

constexpr Rule kBitRules[] = {
    {"and or xor not", logic}, {"cnot", logical_not},       {"lop3", look_up_table},
    {"shl", shift_left},       {"shr", shift_right},        {"shf", funnel_shift},
    {"popc clz", count_bits},  {"bfind", find_leading_bit}, {"fns", find_nth_bit},
    {"brev", reverse_bits},    {"bfe", extract_field},      {"bfi", insert_field},
    {"szext", extend_field},   {"bmsk", bit_mask},          {"prmt", permute}};

}  // namespace

Rules bit_rules() { return kBitRules; }

}  // namespace simgpu::interp
