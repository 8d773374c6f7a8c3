#include "blas/kernels/writer.hpp"

#include <algorithm>
#include <bit>

namespace gpushim::blas {
namespace {

std::string_view prefix_for(int bits) {
  if (bits == 1) return "%p";
  if (bits == 16) return "%h";
  return bits == 32 ? "%r" : "%d";
}

// Calls `move` with an opcode's ending, its registers and their offset, for each 16 bytes.
template <typename Move>
void in_vectors(std::span<const Value> values, int bits, Move move) {
  const std::size_t count = std::min<std::size_t>(values.size(), 128 / bits);
  const std::string ending =
      count == 1 ? fmt::format(".b{}", bits) : fmt::format(".v{}.b{}", count, bits);
  for (std::size_t first = 0; first < values.size(); first += count)
    move(ending, count == 1 ? values[first] : braced(values.subspan(first, count)),
         first * bits / 8);
}

}  // namespace

Value Writer::quotient(const Value& value, unsigned by) {
  return b32("shr.u32", value, std::countr_zero(by));
}

Value Writer::remainder(const Value& value, unsigned by) { return b32("and.b32", value, by - 1); }

Value Writer::product(const Value& value, unsigned by) {
  return b64("shl.b64", value, std::countr_zero(by));
}

Value Writer::fresh(int bits) { return fmt::format("{}{}", prefix_for(bits), names_++); }

Values Writer::zeros(int bits, int count) {
  Values all(count);
  for (Value& one : all) one = make(bits, fmt::format("mov.b{}", bits), 0);
  return all;
}

Value Writer::parameter(std::size_t offset) {
  return b64("ld.param.u64", at("job", static_cast<int>(offset)));
}

std::string Writer::new_label() { return fmt::format("L{}", names_++); }

void Writer::place(const std::string& label) { body_ += fmt::format("{}:\n", label); }

std::string Writer::start_loop() {
  std::string label = new_label();
  place(label);
  emit(".pragma", "\"nounroll\"");
  return label;
}

std::string Writer::module(const Frame& frame) const {
  std::string text = fmt::format(
      ".version {}\n"
      ".target sm_{}\n"
      ".address_size 64\n"
      "\n"
      ".visible .entry {}(.param .align 8 .b8 job[{}])\n"
      ".maxntid {}, 1, 1\n"
      ".minnctapersm {}\n"
      "{{\n",
      frame.target.version, frame.target.sm, frame.name, frame.parameter_size, frame.threads,
      frame.least_resident_blocks);
  for (const int bits : {1, 16, 32, 64}) {
    text += fmt::format("  .reg {} {}<{}>;\n", bits == 1 ? ".pred" : fmt::format(".b{}", bits),
                        prefix_for(bits), names_);
  }
  if (frame.shared_size > 0)
    text += fmt::format("  .shared .align 16 .b8 tile[{}];\n", frame.shared_size);
  return fmt::format("{}{}  ret;\n}}\n", text, body_);
}

Value at(const Value& base, int offset) { return fmt::format("[{}+{}]", base, offset); }
Value braced(std::span<const Value> values) {
  return fmt::format("{{{}}}", join(Values(values.begin(), values.end()), ", "));
}
Value f32(float number) { return fmt::format("0f{:08x}", std::bit_cast<std::uint32_t>(number)); }
Value f64(double number) { return fmt::format("0d{:016x}", std::bit_cast<std::uint64_t>(number)); }

Values load_shared(Writer& out, const Value& base, int offset, int count, int bits) {
  Values values(count);
  for (Value& value : values) value = out.fresh(bits);
  in_vectors(values, bits, [&](const std::string& ending, const Value& registers, int within) {
    out.emit("ld.shared" + ending, registers, at(base, offset + within));
  });
  return values;
}

void store_shared(Writer& out, const Value& base, int offset, std::span<const Value> values,
                  int bits, const Value& condition) {
  in_vectors(values, bits, [&](const std::string& ending, const Value& registers, int within) {
    out.emit_if(condition, "st.shared" + ending, at(base, offset + within), registers);
  });
}

Arithmetic::Arithmetic(Type of)
    : type(of),
      bits(size_of(of) * 8),
      name(fmt::format("{}{}", of == Type::kI32 ? ".s" : ".f", bits)),
      raw(fmt::format(".b{}", bits)),
      add((of == Type::kI32 ? "add" : "add.rn") + name),
      multiply((of == Type::kI32 ? "mul.lo" : "mul.rn") + name),
      multiply_add((of == Type::kI32 ? "mad.lo" : "fma.rn") + name) {}

Value Arithmetic::number(double value) const {
  if (type == Type::kI32) return fmt::to_string(static_cast<int>(value));
  return type == Type::kF64 ? f64(value) : f32(static_cast<float>(value));
}

}  // namespace gpushim::blas
