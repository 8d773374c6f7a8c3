#include "ptx/instruction.hpp"

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

bool is_type(std::string_view word) {
  if (one_of(word, "pred|bf16|bf16x2|tf32|ue8m0*|ue4m3*")) return true;
  return word.size() > 1 && one_of(word.substr(0, 1), "b|s|u|f|e") && word[1] >= '1' &&
         word[1] <= '9';
}

}  // namespace

std::vector<std::string> split_operands(std::string_view text) {
  std::vector<std::string> pieces;
  Scanner scanner(text);
  int depth = 0;
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (pieces.empty()) pieces.emplace_back();
    const char first = token[0];
    depth += (first == '{' || first == '[' || first == '(');
    depth -= (first == '}' || first == ']' || first == ')');
    if (first == ',' && depth == 0) {
      pieces.emplace_back();
    } else {
      pieces.back() += token;
    }
  }
  return pieces;
}

std::string offset_address(std::string_view address, int bytes) {
  if (bytes == 0 || !address.ends_with(']')) return std::string(address);
  address.remove_suffix(1);
  const std::size_t plus = address.rfind('+');
  if (plus != std::string_view::npos) {
    const bool negative = address.substr(plus + 1).starts_with('-');
    if (const auto size = parse_literal(address.substr(plus + 1 + negative))) {
      const std::uint64_t moved = (negative ? -*size : *size) + bytes;
      return fmt::format("{}{}]", address.substr(0, plus + 1), static_cast<std::int64_t>(moved));
    }
  }
  return fmt::format("{}+{}]", address, bytes);
}

std::vector<std::string_view> identifiers_in(std::string_view text) {
  std::vector<std::string_view> names;
  Scanner scanner(text);
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (is_identifier(token) && token != "_") names.push_back(token);
  }
  return names;
}

Instruction Instruction::parse(const Statement& statement) {
  Instruction instruction{.operands = split_operands(statement.operands)};
  Scanner scanner(statement.opcode);
  for (std::string_view token; !(token = scanner.next()).empty();) instruction.opcode += token;
  return instruction;
}

std::string_view Instruction::name() const {
  return std::string_view(opcode).substr(0, opcode.find('.'));
}

std::vector<std::string_view> Instruction::modifiers() const {
  return split(std::string_view(opcode).substr(name().size()), '.');
}

std::string_view Instruction::find(std::string_view choices) const {
  std::string_view found;
  any_piece(std::string_view(opcode).substr(name().size()), '.', [&](std::string_view word) {
    if (one_of(word, choices)) found = word;
    return !found.empty();
  });
  return found;
}

std::string Instruction::dotted(std::string_view choices) const {
  const std::string_view found = find(choices);
  return found.empty() ? "" : fmt::format(".{}", found);
}

std::vector<std::string_view> Instruction::types() const {
  std::vector<std::string_view> found = modifiers();
  std::erase_if(found, [](std::string_view word) { return !is_type(word); });
  return found;
}

std::string_view Instruction::type() const {
  const auto all = types();
  return all.empty() ? std::string_view{} : all.back();
}

Instruction Instruction::with(std::string_view choices, std::string_view replacement) const {
  Instruction changed{std::string(name()), operands};
  for (std::string_view word : modifiers()) {
    if (one_of(word, choices)) word = replacement;
    if (!word.empty()) (changed.opcode += '.') += word;
  }
  return changed;
}

std::string Instruction::text() const {
  return fmt::format("{}{}{};", opcode, operands.empty() ? "" : " ", join(operands, ", "));
}

}  // namespace gpushim::ptx
