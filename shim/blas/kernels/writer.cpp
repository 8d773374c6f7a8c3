#include "blas/kernels/writer.hpp"

#include <bit>

namespace gpushim::blas {
namespace {

std::string hex_digits(std::uint64_t bits, std::size_t count) {
  const std::string digits = hex(bits).substr(2);
  return std::string(count - digits.size(), '0') + digits;
}

std::string_view prefix_for(int bits) {
  if (bits == 1) return "%p";
  if (bits == 16) return "%h";
  return bits == 32 ? "%r" : "%d";
}

}  // namespace

Value Writer::quotient(const Value& value, unsigned by) {
  return b32("shr.u32", value, std::countr_zero(by));
}

Value Writer::remainder(const Value& value, unsigned by) { return b32("and.b32", value, by - 1); }

Value Writer::fresh(int bits) { return cat(prefix_for(bits), names_++); }

Value Writer::parameter(std::size_t offset) {
  return b64("ld.param.u64", at("job", static_cast<int>(offset)));
}

std::string Writer::new_label() { return cat('L', names_++); }

void Writer::place(const std::string& label) { body_ += cat(label, ":\n"); }

std::string Writer::module(const Frame& frame) const {
  std::string text =
      cat(".version 6.0\n.target sm_50\n.address_size 64\n\n.visible .entry ", frame.name,
          "(.param .align 8 .b8 job[", frame.parameter_size, "])\n.maxntid ", frame.threads,
          ", 1, 1\n.minnctapersm ", frame.least_resident_blocks, "\n{\n");
  for (const int bits : {1, 16, 32, 64}) {
    text += cat("  .reg ", bits == 1 ? ".pred" : cat(".b", bits), ' ', prefix_for(bits), '<',
                names_, ">;\n");
  }
  if (frame.shared_size > 0)
    text += cat("  .shared .align 16 .b8 tile[", frame.shared_size, "];\n");
  return cat(text, body_, "  ret;\n}\n");
}

Value at(const Value& base, int offset) { return cat('[', base, '+', offset, ']'); }
Value f32(float number) { return "0f" + hex_digits(std::bit_cast<std::uint32_t>(number), 8); }
Value f64(double number) { return "0d" + hex_digits(std::bit_cast<std::uint64_t>(number), 16); }

Arithmetic::Arithmetic(Type of)
    : type(of),
      bits(size_of(of) * 8),
      name(cat(of == Type::kI32 ? ".s" : ".f", bits)),
      raw(cat(".b", bits)),
      multiply((of == Type::kI32 ? "mul.lo" : "mul.rn") + name),
      multiply_add((of == Type::kI32 ? "mad.lo" : "fma.rn") + name) {}

Value Arithmetic::number(double value) const {
  if (type == Type::kI32) return cat(static_cast<int>(value));
  return type == Type::kF64 ? f64(value) : f32(static_cast<float>(value));
}

}  // namespace gpushim::blas
