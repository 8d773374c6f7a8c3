#include "ptx/lower/shape.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/lower/scratch.hpp"

namespace gpushim::ptx {
namespace {

// "%gsr_2" is the third register of a statement. It reads as a scratch register of 32 bits.
constexpr std::string_view kStandIn = "%gs";
// Enough for any mma, and few enough to search one by one.
constexpr std::size_t kMostRegisters = 64;

bool add_token(std::string_view token, const Registers& registers, Shape& shape) {
  const RegisterType type = is_identifier(token) ? registers.type_of(token) : RegisterType{};
  if (token.find(kScratchStem) != std::string_view::npos) return false;
  if (type.bits == 0) {
    shape.text += token;
    return true;
  }
  const char kind = scratch_kind(type.bits);
  if (kind == 0 || type.vector != 1 || shape.registers.size() == kMostRegisters) return false;
  const std::size_t number = std::ranges::find(shape.registers, token) - shape.registers.begin();
  if (number == shape.registers.size()) shape.registers.push_back(token);
  ((shape.text += kStandIn) += kind) += '_';
  shape.text += std::to_string(number);
  return true;
}

}  // namespace

bool find_shape(const Statement& statement, const Registers& registers, Shape& shape) {
  shape.text.clear();
  shape.registers.clear();
  if (!statement.guard.empty()) {
    shape.text += statement.negated ? "@!" : "@";
    if (!add_token(statement.guard, registers, shape)) return false;
    shape.text += ' ';
  }
  (shape.text += statement.opcode) += ' ';
  Scanner scanner(statement.operands);
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (!add_token(token, registers, shape)) return false;
    if (is_identifier(token)) shape.text += ' ';
  }
  shape.text += ';';
  return statement.opcode.find('%') == std::string_view::npos;
}

Stencil::Stencil(std::string_view lowered) {
  for (std::size_t at; (at = lowered.find(kStandIn)) != std::string_view::npos;) {
    text_ += lowered.substr(0, at);
    const std::string_view name = leading_name(lowered.substr(at + 1));
    if (const auto number = parse_number<std::size_t>(name.substr(name.find('_') + 1))) {
      holes_.push_back({text_.size(), *number});
    }
    lowered.remove_prefix(at + 1 + name.size());
  }
  text_ += lowered;
}

void Stencil::fill(const std::vector<std::string_view>& registers, std::string& out) const {
  std::size_t copied = 0;
  for (const Hole& hole : holes_) {
    out.append(text_, copied, hole.at - copied);
    if (hole.stand_in < registers.size()) out += registers[hole.stand_in];
    copied = hole.at;
  }
  out.append(text_, copied);
}

}  // namespace gpushim::ptx
