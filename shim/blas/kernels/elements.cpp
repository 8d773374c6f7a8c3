#include "blas/kernels/elements.hpp"

#include <algorithm>
#include <cmath>

#include "blas/gemm.hpp"

namespace gpushim::blas {
namespace {

using enum Type;

constexpr int kF32Mantissa = 23;
constexpr int kF32Bias = 127;
constexpr int kFp8Nan = 0x7f;

struct Fp8 {
  int mantissa;
  int bias;
  float largest;
};

// The first or the second two bytes of a word, as two f16. Moved into an f16's fields, an e4m3 is
// this many times too small, subnormal or not.
constexpr float kE4m3Scale = 256;
Value in_fields_of_halves(Writer& out, const Value& word, int pair, Type type) {
  Value bytes = out.b32("prmt.b32", word, 0, pair == 0 ? 0x1404 : 0x3424);
  if (type == kE5m2) return bytes;
  const Value magnitude = out.b32("and.b32", out.b32("shr.u32", bytes, 1), 0x3f80'3f80);
  // Only a NaN has all seven bits, and carries into the exponent's highest.
  const Value nan = out.b32("and.b32", out.b32("add.u32", magnitude, 0x0080'0080), 0x4000'4000);
  const Value sign = out.b32("and.b32", bytes, 0x8000'8000U);
  return out.b32("or.b32", out.b32("or.b32", magnitude, nan), sign);
}

// Element `index` of a word.
Value from_small_float(Writer& out, const Value& word, int index, Type type) {
  if (type == kBf16)
    return index == 0 ? out.b32("shl.b32", word, 16) : out.b32("and.b32", word, 0xffff'0000U);
  const Values halves = {out.fresh(16), out.fresh(16)};
  out.emit("mov.b32", braced(halves),
           type == kF16 ? word : in_fields_of_halves(out, word, index / 2, type));
  const Value number = out.b32("cvt.f32.f16", halves[index % 2]);
  return type == kE4m3 ? out.b32("mul.rn.f32", number, f32(kE4m3Scale)) : number;
}

bool is_small_float(Type type) { return type != kI8 && size_of(type) < 4; }

Value drop_low_bits(Writer& out, const Value& bits, int count) {
  const Value odd = out.b32("and.b32", out.b32("shr.u32", bits, count), 1);
  const Value below_half = out.b32("add.u32", bits, (1 << (count - 1)) - 1);
  return out.b32("shr.u32", out.b32("add.u32", below_half, odd), count);
}

Value unless_nan(Writer& out, const Value& value, int nan, const Value& bits) {
  return out.b32("selp.b32", nan, bits, out.pred("setp.nan.f32", value, value));
}

Value to_fp8(Writer& out, const Value& value, const Fp8& format) {
  const Value size = out.b32("min.f32", out.b32("abs.f32", value), f32(format.largest));
  const Value normal = out.b32("sub.s32", drop_low_bits(out, size, kF32Mantissa - format.mantissa),
                               (kF32Bias - format.bias) << format.mantissa);
  const Value in_least_steps =
      out.b32("mul.rn.f32", size, f32(std::ldexp(1.0F, format.bias - 1 + format.mantissa)));
  const Value subnormal = out.b32("cvt.rni.s32.f32", in_least_steps);
  const Value tiny = out.pred("setp.lt.f32", size, f32(std::ldexp(1.0F, 1 - format.bias)));
  const Value magnitude = out.b32("selp.b32", subnormal, normal, tiny);
  const Value sign = out.b32("and.b32", out.b32("shr.u32", value, 24), 0x80);
  return unless_nan(out, value, kFp8Nan, out.b32("or.b32", magnitude, sign));
}

}  // namespace

Value address_of(Writer& out, std::size_t matrix, const Position& position) {
  const auto field = [&](std::size_t offset) { return out.parameter(matrix + offset); };
  Value address = field(offsetof(Matrix, address));
  const auto advance = [&](const Value& index, std::size_t step) {
    out.emit("mad.lo.s64", address, index, field(step), address);
  };
  advance(position.batch, offsetof(Matrix, batch_step));
  const Value indirect = out.b32("ld.param.u32", at("job", matrix + offsetof(Matrix, indirect)));
  out.emit_if(out.pred("setp.ne.u32", indirect, 0), "ld.global.u64", address, at(address));
  out.emit("add.s64", address, address, field(offsetof(Matrix, offset)));
  advance(position.row, offsetof(Matrix, row_step));
  advance(position.column, offsetof(Matrix, column_step));
  return address;
}

int register_bits(Type type) { return type == kF64 ? 64 : 32; }

std::string load_opcode(Type type, bool read_only) {
  return fmt::format("ld.global{}{}{}", read_only ? ".nc" : "", type == kI8 ? ".s" : ".u",
                     size_of(type) * 8);
}

void store(Writer& out, Type type, const Value& address, const Value& bits) {
  out.emit(fmt::format("st.global.u{}", size_of(type) * 8), at(address), bits);
}

Values registers_for(Writer& out, Type type, int width) {
  const int bits = register_bits(type);
  return out.zeros(bits, std::max(width * size_of(type) * 8 / bits, 1));
}

void load_if(Writer& out, const Value& condition, const Values& registers, Type type, int width,
             const Value& address, bool read_only) {
  if (registers.size() == 1) {
    return out.emit_if(condition, load_opcode(width == 1 ? type : kI32, read_only), registers[0],
                       at(address));
  }
  out.emit_if(condition,
              fmt::format("ld.global{}.v{}.b{}", read_only ? ".nc" : "", registers.size(),
                          register_bits(type)),
              braced(registers), at(address));
}

Values pack(Writer& out, const Values& elements, Type type) {
  Values packed = elements;
  for (int size = size_of(type); size < 4; size *= 2) {
    for (std::size_t i = 0; i < packed.size() / 2; ++i)
      packed[i] = out.b32("prmt.b32", packed[2 * i], packed[2 * i + 1], size == 1 ? 0x40 : 0x5410);
    packed.resize(packed.size() / 2);
  }
  return packed;
}

Values fp8_as_halves(Writer& out, const Values& words, Type type) {
  constexpr int kScaleTwice = 0x5c00'5c00;  // kE4m3Scale
  Values halves;
  for (const Value& word : words) {
    for (const int pair : {0, 1}) {
      const Value& two = halves.emplace_back(in_fields_of_halves(out, word, pair, type));
      if (type == kE4m3) out.emit("mul.rn.f16x2", two, two, out.b32("mov.b32", kScaleTwice));
    }
  }
  return halves;
}

Values decode_all(Writer& out, const Values& registers, Type stored, int width, Type arithmetic) {
  const int in_one = width / static_cast<int>(registers.size());
  Values values;
  for (const Value& word : registers) {
    for (int i = 0; i < in_one; ++i) {
      const Value bits = stored == kI8 && width > 1 ? out.b32("bfe.s32", word, 8 * i, 8) : word;
      values.push_back(is_small_float(stored) ? from_small_float(out, word, i, stored)
                       : arithmetic == kI32   ? out.b16("cvt.u16.u32", bits)
                                              : decode(out, bits, stored, arithmetic));
    }
  }
  return values;
}

Value decode(Writer& out, const Value& bits, Type stored, Type arithmetic) {
  if (is_small_float(stored)) return from_small_float(out, bits, 0, stored);
  return arithmetic_for(stored) == arithmetic ? bits : out.b32("cvt.rn.f32.s32", bits);
}

Value encode(Writer& out, const Value& value, Type arithmetic, Type stored) {
  if (stored == kF16) return out.b32("cvt.u32.u16", out.b16("cvt.rn.f16.f32", value));
  if (stored == kBf16) return unless_nan(out, value, 0x7fff, drop_low_bits(out, value, 16));
  if (stored == kE4m3) return to_fp8(out, value, {3, 7, 448});
  if (stored == kE5m2) return to_fp8(out, value, {2, 15, 57344});
  if (arithmetic_for(stored) == arithmetic) return value;
  const Value whole = out.b32("cvt.rni.s32.f32", value);
  return out.b32("max.s32", out.b32("min.s32", whole, INT8_MAX), INT8_MIN);
}

}  // namespace gpushim::blas
