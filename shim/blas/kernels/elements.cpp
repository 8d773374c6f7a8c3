#include "blas/kernels/elements.hpp"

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

Value from_half(Writer& out, const Value& bits) {
  return out.b32("cvt.f32.f16", out.b16("cvt.u16.u32", bits));
}

// Moved into an f16's fields, the number is 256 times too small, subnormal or not.
Value from_e4m3(Writer& out, const Value& bits) {
  const Value magnitude = out.b32("and.b32", bits, 0x7f);
  const Value sign = out.b32("shl.b32", out.b32("and.b32", bits, 0x80), 8);
  const Value half = out.b32("or.b32", out.b32("shl.b32", magnitude, 7), sign);
  const Value number = out.b32("mul.rn.f32", from_half(out, half), f32(256));
  return out.b32("selp.f32", f32(NAN), number, out.pred("setp.eq.u32", magnitude, kFp8Nan));
}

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

Value decode(Writer& out, const Value& bits, Type stored, Type arithmetic) {
  if (stored == kF16) return from_half(out, bits);
  if (stored == kBf16) return out.b32("shl.b32", bits, 16);
  if (stored == kE5m2) return from_half(out, out.b32("shl.b32", bits, 8));
  if (stored == kE4m3) return from_e4m3(out, bits);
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
