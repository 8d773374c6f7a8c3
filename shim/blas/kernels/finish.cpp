// From a sum to an element of d: scalars, scales, bias, activation, and the one rounding.
#include <numbers>

#include "blas/kernels/bodies.hpp"

namespace gpushim::blas {
namespace {

// e to the x, as 2 to the whole part of x / ln 2 times a Taylor series for the rest.
Value exp_f64(Writer& out, const Value& unbounded) {
  constexpr double kLeast = -700;
  constexpr double kMost = 710;  // its power of two is infinity
  constexpr int kTerms = 13;
  constexpr double kLn2Remainder = 2.3190468138462996e-17;
  const Value x = out.b64("max.f64", out.b64("min.f64", unbounded, f64(kMost)), f64(kLeast));
  const Value twos = out.b32("cvt.rni.s32.f64", out.b64("mul.rn.f64", x, f64(std::numbers::log2e)));
  const Value whole = out.b64("cvt.rn.f64.s32", twos);
  Value rest = out.b64("fma.rn.f64", whole, f64(-std::numbers::ln2), x);
  rest = out.b64("fma.rn.f64", whole, f64(-kLn2Remainder), rest);
  Value series = f64(1);
  for (int term = kTerms; term > 0; --term)
    series = out.b64("fma.rn.f64", out.b64("mul.rn.f64", rest, f64(1.0 / term)), series, f64(1));
  const Value exponent = out.b64("cvt.u64.u32", out.b32("add.s32", twos, 1023));
  return out.b64("mul.rn.f64", series, out.b64("shl.b64", exponent, 52));
}

// The manual's x/2 (1 + tanh u), written as x / (1 + exp(-2u)), which does not cancel.
Value gelu(Writer& out, const Arithmetic& math, const Value& x) {
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Value square = out.make(math.bits, math.multiply, x, x);
  const Value slope =
      out.make(math.bits, math.multiply_add, square, math.number(kCubic), math.number(kLinear));
  const Value power = out.make(math.bits, math.multiply, slope, x);
  if (math.type == Type::kF64)
    return out.b64("div.rn.f64", x, out.b64("add.rn.f64", exp_f64(out, power), f64(1)));
  const Value in_twos = out.b32("mul.rn.f32", power, f32(std::numbers::log2e_v<float>));
  return out.b32("div.full.f32", x,
                 out.b32("add.rn.f32", out.b32("ex2.approx.f32", in_twos), f32(1)));
}

class Epilogue {
 public:
  Epilogue(Writer& out, const Kernel& kernel, Position position)
      : out_(out),
        kernel_(kernel),
        math_(arithmetic_for(kernel.scalars)),
        position_(std::move(position)) {}

  void write(const Value& sum) {
    Value result = product_term(decode(out_, sum, kernel_.sum, math_.type));
    add_c_to(result);
    if (kernel_.scales_or_bias)
      result = make("add" + math_.name, result, fetch(offsetof(Gemm, bias), kernel_.bias));
    if (kernel_.activation == Activation::kRelu) result = zero_if("setp.lt", result, result);
    if (kernel_.activation == Activation::kGelu) result = gelu(out_, math_, result);
    result = encode(out_, scaled(result, offsetof(Gemm, d_scale)), math_.type, kernel_.d);
    store(out_, kernel_.d, address_of(out_, offsetof(Gemm, d), position_), result);
  }

 private:
  Value make(const std::string& opcode, const auto&... operands) {
    return out_.make(math_.bits, opcode, operands...);
  }

  Value zero_if(const char* comparison, const Value& tested, const Value& otherwise) {
    const Value holds = out_.pred(comparison + math_.name, tested, math_.number(0));
    return make("selp" + math_.name, math_.number(0), otherwise, holds);
  }

  Value fetch(std::size_t matrix, Type type) {
    Value value = make("ld.param" + math_.raw, at("job", matrix + offsetof(Matrix, constant)));
    const std::string done = out_.new_label();
    const Value address = out_.parameter(matrix + offsetof(Matrix, address));
    out_.emit_if(out_.pred("setp.eq.u64", address, 0), "bra", done);
    const Value bits = make(load_opcode(type), at(address_of(out_, matrix, position_)));
    out_.emit("mov" + math_.raw, value, decode(out_, bits, type, math_.type));
    out_.place(done);
    return value;
  }

  Value scaled(const Value& value, std::size_t scale) {
    if (!kernel_.scales_or_bias || math_.type != Type::kF32) return value;
    return make(math_.multiply, value, fetch(scale, Type::kF32));
  }

  // With an alpha of zero, a NaN in A or B does not reach the result.
  Value product_term(const Value& sum) {
    const Value alpha = fetch(offsetof(Gemm, alpha), kernel_.scalars);
    const Value factor = scaled(scaled(alpha, offsetof(Gemm, a_scale)), offsetof(Gemm, b_scale));
    return zero_if("setp.eq", alpha, make(math_.multiply, factor, sum));
  }

  void add_c_to(const Value& result) {
    const Value beta = fetch(offsetof(Gemm, beta), kernel_.scalars);
    const std::string done = out_.new_label();
    out_.emit_if(out_.pred("setp.eq" + math_.name, beta, math_.number(0)), "bra", done);
    const Value factor = scaled(beta, offsetof(Gemm, c_scale));
    out_.emit(math_.multiply_add, result, factor, fetch(offsetof(Gemm, c), kernel_.c), result);
    out_.place(done);
  }

  Writer& out_;
  const Kernel& kernel_;
  Arithmetic math_;
  Position position_;
};

}  // namespace

// A thread keeps to one row, so a warp writes neighbouring elements.
void finish_block(Writer& out, const Kernel& kernel, const Position& corner, int rows, int columns,
                  const SumSource& sum_at) {
  const Value number = out.b32("mov.u32", "%tid.x");
  const Value row = plus(out, corner.row, out.remainder(number, rows));
  const Value end =
      out.b32("mul.lo.s32", remaining(out, offsetof(Gemm, n), corner.column, columns), rows);
  const std::string done = out.new_label();
  out.emit_if(out.pred("setp.ge.s64", row, out.parameter(offsetof(Gemm, m))), "bra", done);
  const std::string next = out.start_loop();
  out.emit_if(out.pred("setp.ge.s32", number, end), "bra", done);
  const Position position{row, plus(out, corner.column, out.quotient(number, rows)), corner.batch};
  Epilogue(out, kernel, position).write(sum_at(number, position));
  out.emit("add.s32", number, number, kernel.threads);
  out.emit("bra", next);
  out.place(done);
}

void write_finish(Writer& out, const Kernel& kernel) {
  constexpr std::size_t kSums = offsetof(Gemm, a);
  const Arithmetic math(kernel.sum);
  const auto load = [&](const Value& address) {
    return out.make(math.bits, load_opcode(kernel.sum, true), at(address));
  };
  const auto add_parts = [&](const Value&, Position position) {
    const Value parts = out.parameter(offsetof(Job, parts));
    position.batch = out.b64("mul.lo.s64", position.batch, parts);
    const Value address = address_of(out, kSums, position);
    Value sum = load(address);
    if (!kernel.adds_parts) return sum;
    const Value left = out.b32("cvt.u32.u64", parts);
    const std::string next = out.new_label();
    out.place(next);
    out.emit("add.s64", address, address, out.parameter(kSums + offsetof(Matrix, batch_step)));
    out.emit(math.add, sum, sum, load(address));
    out.emit("sub.s32", left, left, 1);
    out.emit_if(out.pred("setp.gt.s32", left, 1), "bra", next);
    return sum;
  };
  finish_block(out, kernel, block_start(out, kernel), kernel.rows, kernel.columns, add_parts);
}

}  // namespace gpushim::blas
