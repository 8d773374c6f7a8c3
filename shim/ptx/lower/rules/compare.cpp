// set and setp on f16 and bf16.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

// "setp" with the comparison and the boolean operation of `in`, on other operands.
void emit_setp(const Instruction& in, Emitter& out, std::string_view type,
               std::vector<std::string> operands) {
  std::string opcode = "setp";
  opcode += in.dotted("eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan");
  opcode += in.dotted("and|or|xor");
  if (one_of(type, "f16|f16x2|f32") && type == in.type().substr(0, type.size())) {
    opcode += in.dotted("ftz");
  }
  if (in.operands.size() > 3) operands.push_back(in.operands[3]);
  out.emit({fmt::format("{}.{}", opcode, type), std::move(operands)});
}

void compare_in_f32(const Instruction& in, Emitter& out) {
  const auto source = [&](std::size_t index) {
    return widen(out, flush_if_asked(out, in, out.operand(index), in.type()), in.type());
  };
  emit_setp(in, out, "f32", {out.operand(0), source(1), source(2)});
}

void compare_halves(const Instruction& in, Emitter& out) {
  const auto results = two_destinations(out, 'p');
  const auto a = unpack(out, out.operand(1));
  const auto b = unpack(out, out.operand(2));
  for (const int half : {0, 1}) {
    emit_setp(in, out, element_type(in.type()), {results[half], a[half], b[half]});
  }
}

void set_by_setp(const Instruction& in, Emitter& out) {
  const std::string_view result = element_type(in.types().front());
  const bool pair = in.type().ends_with("x2");
  const bool narrow = pair || result.ends_with("16");
  std::string_view truth = narrow ? "0xffff" : "0xffffffff";
  if (result == "f16") truth = "0x3c00";
  if (result == "bf16") truth = "0x3f80";
  emit_setp(in, out, in.type(),
            {pair ? "#p_low|#p_high" : "#p_low", out.operand(1), out.operand(2)});
  out.emit(!pair ? "selp.b$bits $0, $truth, 0, #p_low;" : R"(
    selp.b16 #h_low, $truth, 0, #p_low;
    selp.b16 #h_high, $truth, 0, #p_high;
    mov.b32 $0, {#h_low,#h_high};)",
           {{"truth", truth}, {"bits", narrow ? 16 : 32}});
}

constexpr Rule kCompareRules[] = {
    {"set bf16|bf16x2", {90, {7, 8}}, set_by_setp}, {"set f16|f16x2", {53, {6, 5}}, set_by_setp},
    {"setp bf16x2", {90, {7, 8}}, compare_halves},  {"setp bf16", {90, {7, 8}}, compare_in_f32},
    {"setp f16x2", {53, {4, 2}}, compare_halves},   {"setp f16", {53, {4, 2}}, compare_in_f32},
};

}  // namespace

Rules compare_rules() { return kCompareRules; }

}  // namespace gpushim::ptx
