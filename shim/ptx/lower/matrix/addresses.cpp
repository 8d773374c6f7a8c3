#include "ptx/lower/matrix/addresses.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {
namespace {

constexpr std::size_t kMostTerms = 6;

// The operands as they stand in the text, which outlives the tables.
std::vector<std::string_view> plain_operands(std::string_view text) {
  std::vector<std::string_view> operands = split(text, ',');
  for (std::string_view& operand : operands) operand = trim(operand);
  return operands;
}

}  // namespace

Addresses::Addresses(std::string_view head, std::string_view body) {
  for (const std::string_view name : identifiers_in(head)) ++writes_[name];
  Scanner scanner(body);
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.kind != Statement::Kind::kInstruction) continue;
    for (const std::string_view name : names_written(s)) writes_[name] += s.guard.empty() ? 1 : 2;
  }
}

Addresses::Sum Addresses::value_of(std::string_view operand) {
  const bool negative = operand.starts_with('-');
  if (const auto literal = parse_literal(operand.substr(negative ? 1 : 0)))
    return {{}, negative ? -*literal : *literal};
  if (const auto found = here_.find(operand); found != here_.end()) return found->second;
  if (const auto found = lasting_.find(operand); found != lasting_.end()) return found->second;
  // Only a plain name is known to keep its value until it is written.
  const bool is_plain = is_identifier(operand) && std::ranges::all_of(operand, Scanner::is_word) &&
                        operand.find('.') == operand.npos;
  const Sum unknown{{terms_++}};
  return is_plain ? here_[operand] = unknown : unknown;
}

std::optional<Addresses::Sum> Addresses::result_of(const Statement& statement) {
  const bool adds = one_of(statement.opcode, "add.s32|add.u32|add.s64|add.u64");
  if (!adds && !one_of(statement.opcode, "mov.u32|mov.b32|mov.u64|mov.b64")) return std::nullopt;
  const std::vector<std::string_view> operands = plain_operands(statement.operands);
  if (operands.size() != (adds ? 3 : 2) || statement.operands.find('{') != std::string_view::npos)
    return std::nullopt;
  Sum sum;
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const Sum part = value_of(operands[i]);
    sum.terms.insert(sum.terms.end(), part.terms.begin(), part.terms.end());
    sum.constant += part.constant;
  }
  std::ranges::sort(sum.terms);
  return sum.terms.size() <= kMostTerms ? std::optional(sum) : std::nullopt;
}

void Addresses::locate(Node& load) {
  const std::string_view operands = load.statement.operands;
  const std::size_t open = operands.find('['), close = operands.find(']');
  Sum sum;
  if (open < close && close != operands.npos) {
    for (const std::string_view piece : split(operands.substr(open + 1, close - open - 1), '+')) {
      const Sum part = value_of(trim(piece));
      sum.terms.insert(sum.terms.end(), part.terms.begin(), part.terms.end());
      sum.constant += part.constant;
    }
  }
  load.base = bases_.emplace(sum.terms, bases_.size()).first->second;
  load.offset = static_cast<std::uint32_t>(sum.constant);
}

void Addresses::follow(std::vector<Node>& line) {
  for (Node& node : line) {
    if (node.statement.is("ldmatrix")) locate(node);
    const auto result = node.kind == Node::Kind::kArithmetic && node.writes.size() == 1
                            ? result_of(node.statement)
                            : std::nullopt;
    for (const std::string_view name : node.writes)
      here_[name] = result ? *result : Sum{{terms_++}};
  }
  // What two such registers have in common holds later too, but only if one line wrote both: one
  // line may run again without the other.
  std::unordered_map<int, int> renamed;
  for (const Node& node : line) {
    for (const std::string_view name : node.writes) {
      if (writes_[name] != 1) continue;
      Sum& sum = lasting_[name] = here_[name];
      for (int& term : sum.terms) term = renamed.emplace(term, terms_++).first->second;
      std::ranges::sort(sum.terms);
    }
  }
  here_ = {};
}

}  // namespace gpushim::ptx::matrix
