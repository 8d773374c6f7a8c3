#include "blas/kernels/writer.hpp"

#include <bit>

namespace gpushim::blas {
namespace {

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

Value Writer::fresh(int bits) { return fmt::format("{}{}", prefix_for(bits), names_++); }

Value Writer::parameter(std::size_t offset) {
  return b64("ld.param.u64", at("job", static_cast<int>(offset)));
}

std::string Writer::new_label() { return fmt::format("L{}", names_++); }

void Writer::place(const std::string& label) { body_ += fmt::format("{}:\n", label); }

std::string Writer::module(const Frame& frame) const {
  std::string text = fmt::format(
      ".version 6.0\n"
      ".target sm_50\n"
      ".address_size 64\n"
      "\n"
      ".visible .entry {}(.param .align 8 .b8 job[{}])\n"
      ".maxntid {}, 1, 1\n"
      ".minnctapersm {}\n"
      "{{\n",
      frame.name, frame.parameter_size, frame.threads, frame.least_resident_blocks);
  for (const int bits : {1, 16, 32, 64}) {
    text += fmt::format("  .reg {} {}<{}>;\n", bits == 1 ? ".pred" : fmt::format(".b{}", bits),
                        prefix_for(bits), names_);
  }
  if (frame.shared_size > 0)
    text += fmt::format("  .shared .align 16 .b8 tile[{}];\n", frame.shared_size);
  return fmt::format("{}{}  ret;\n}}\n", text, body_);
}

Value at(const Value& base, int offset) { return fmt::format("[{}+{}]", base, offset); }
Value f32(float number) { return fmt::format("0f{:08x}", std::bit_cast<std::uint32_t>(number)); }
Value f64(double number) { return fmt::format("0d{:016x}", std::bit_cast<std::uint64_t>(number)); }

Arithmetic::Arithmetic(Type of)
    : type(of),
      bits(size_of(of) * 8),
      name(fmt::format("{}{}", of == Type::kI32 ? ".s" : ".f", bits)),
      raw(fmt::format(".b{}", bits)),
      multiply((of == Type::kI32 ? "mul.lo" : "mul.rn") + name),
      multiply_add((of == Type::kI32 ? "mad.lo" : "fma.rn") + name) {}

Value Arithmetic::number(double value) const {
  if (type == Type::kI32) return fmt::to_string(static_cast<int>(value));
  return type == Type::kF64 ? f64(value) : f32(static_cast<float>(value));
}

}  // namespace gpushim::blas
