#include "ptx/lower/emitter.hpp"

#include <algorithm>

#include "ptx/lower/scratch.hpp"

namespace gpushim::ptx {

void Emitter::emit(std::string_view text, std::initializer_list<Binding> bindings) {
  std::string& out = result_.text;
  for (std::size_t at; (at = text.find('$')) != std::string_view::npos;) {
    out += text.substr(0, at);
    text.remove_prefix(at + 1);
    const std::size_t brace = text.starts_with('{') ? 1 : 0;
    const std::string_view name = leading_name(text.substr(brace));
    text.remove_prefix(std::min(name.size() + 2 * brace, text.size()));
    if (const auto bound = std::ranges::find(bindings, name, &Binding::name);
        bound != bindings.end()) {
      out += bound->value;
    } else if (const auto index = parse_number<std::size_t>(name)) {
      out += operand(*index);
    } else {
      refuse(fmt::format("its replacement has no value for ${}", name));
    }
  }
  (out += text) += '\n';
}

void Emitter::emit(const Instruction& instruction) { (result_.text += instruction.text()) += '\n'; }

void Emitter::refuse(std::string_view reason) {
  if (!result_.refusal) result_.refusal = reason;
}

void Emitter::helper(std::string_view name, std::string_view head, std::string_view body) {
  result_.helpers.push_back({std::string(name), std::string(head), std::string(body)});
}

std::string Emitter::operand(std::size_t index) {
  if (index < in_.operands.size()) return in_.operands[index];
  refuse("it has too few operands");
  return {};
}

std::vector<std::string> Emitter::elements(std::string_view operand) const {
  if (operand.starts_with('{') && operand.ends_with('}')) {
    // Not split_operands, to which a scratch name is a preprocessor line.
    const auto pieces = split(operand.substr(1, operand.size() - 2), ',');
    return {pieces.begin(), pieces.end()};
  }
  const int count = registers_.type_of(operand).vector;
  if (count != 2 && count != 4) return {std::string(operand)};
  std::vector<std::string> found(count);
  for (int i = 0; i < count; ++i) found[i] = fmt::format("{}.{}", operand, "xyzw"[i]);
  return found;
}

std::vector<std::string> Emitter::elements(std::string_view operand, std::size_t count) {
  std::vector<std::string> found = elements(operand);
  if (found.size() != count) refuse(fmt::format("an operand should have {} elements", count));
  found.resize(count);
  return found;
}

int Emitter::bits_of(std::string_view operand) const {
  const int declared = registers_.type_of(operand).bits;
  return declared > 0 ? declared : scratch_bits(operand);
}

std::string Emitter::address(std::string_view operand, int bits) {
  std::string result = fresh(bits == 64 ? 'd' : 'r');
  if (!operand.starts_with('[') || !operand.ends_with(']')) {
    refuse("an operand should be an address in brackets");
    return result;
  }
  const std::string_view inside = operand.substr(1, operand.size() - 2);
  const std::string_view base = inside.substr(0, inside.find_first_of("+-", 1));
  const int base_bits = bits_of(base);
  const std::string opcode = base_bits == 0 || base_bits == bits
                                 ? fmt::format("mov.u{}", bits)
                                 : fmt::format("cvt.u{}.u{}", bits, base_bits);
  emit({opcode, {result, std::string(base)}});
  std::string_view offset = inside.substr(base.size());
  if (offset.starts_with('+')) offset.remove_prefix(1);
  if (!offset.empty()) emit({fmt::format("add.s{}", bits), {result, result, std::string(offset)}});
  return result;
}

std::string braced(const std::vector<std::string>& elements) {
  return fmt::format("{{{}}}", join(elements, ","));
}

}  // namespace gpushim::ptx
