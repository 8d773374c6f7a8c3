#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "blas/types.hpp"

namespace gpushim::blas {

// A register, or an immediate.
using Value = std::string;
using Values = std::vector<Value>;

// Writes one kernel's PTX. pred(), b16(), b32() and b64() write an instruction whose result goes to
// a new register of that size, and return the register.
class Writer {
 public:
  template <typename First, typename... Rest>
  void emit(std::string_view opcode, const First& first, const Rest&... rest) {
    body_ += (fmt::format("  {} {}", opcode, first) + ... + fmt::format(", {}", rest)) + ";\n";
  }

  // An empty condition is true.
  template <typename... Operands>
  void emit_if(const Value& condition, std::string_view opcode, const Operands&... operands) {
    emit(condition.empty() ? opcode : fmt::format("@{} {}", condition, opcode), operands...);
  }

  template <typename... Operands>
  Value make(int bits, std::string_view opcode, const Operands&... operands) {
    Value result = fresh(bits);
    emit(opcode, result, operands...);
    return result;
  }

  Value pred(std::string_view opcode, const auto&... from) { return make(1, opcode, from...); }
  Value b16(std::string_view opcode, const auto&... from) { return make(16, opcode, from...); }
  Value b32(std::string_view opcode, const auto&... from) { return make(32, opcode, from...); }
  Value b64(std::string_view opcode, const auto&... from) { return make(64, opcode, from...); }

  // Of 32 bits by a power of two. ptxas would make a real division of `div` and `rem`.
  Value quotient(const Value& value, unsigned by);
  Value remainder(const Value& value, unsigned by);
  // Of 64 bits by a power of two. ptxas would move a `mul` into the loop that adds it.
  Value product(const Value& value, unsigned by);

  // A register of 1, 16, 32 or 64 bits.
  Value fresh(int bits);
  Values zeros(int bits, int count);
  // The 64 bits at this offset in the kernel's one parameter.
  Value parameter(std::size_t offset);
  std::string new_label();
  void place(const std::string& label);
  // Places the label of a loop that is not to be unrolled.
  std::string start_loop();

  struct Target {
    int sm;
    std::string_view version;
  };
  struct Frame {
    Target target;
    std::string_view name;
    std::size_t parameter_size;
    int threads;
    int least_resident_blocks;
    int shared_size;  // of the array `tile`
  };
  std::string module(const Frame& frame) const;

 private:
  std::string body_;
  int names_ = 0;
};

// "[base+offset]".
Value at(const Value& base, int offset = 0);
// "{a, b}".
Value braced(std::span<const Value> values);
Value f32(float number);
Value f64(double number);

// Registers of `bits` that lie side by side in shared memory, in as few accesses as can be.
Values load_shared(Writer& out, const Value& base, int offset, int count, int bits);
void store_shared(Writer& out, const Value& base, int offset, std::span<const Value> values,
                  int bits, const Value& condition = "");

// The instructions that differ between f64, f32 and i32 arithmetic.
struct Arithmetic {
  explicit Arithmetic(Type type);

  Type type;
  int bits;
  std::string name;  // as in "add.f32"
  std::string raw;   // as in "mov.b32"
  std::string add;
  std::string multiply;
  std::string multiply_add;

  Value number(double value) const;
};

}  // namespace gpushim::blas
