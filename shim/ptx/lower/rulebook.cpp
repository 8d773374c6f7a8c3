#include "ptx/lower/rulebook.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

// Qualifiers come off in this order: hints first, since a volatile access takes none, then memory
// order, so that one pair of fences surrounds an access that is split afterwards.
constexpr std::pair<Rules (*)(), Families> kTables[] = {
    {refusal_rules, 0},
    {matrix_rules, bit_of(Family::kMatrices)},
    {hint_rules, bit_of(Family::kAccesses)},
    {order_rules, bit_of(Family::kAccesses)},
    {atomic_rules, bit_of(Family::kAtomics)},
    {mbarrier_rules, bit_of(Family::kBarriers)},
    {memory_rules, bit_of(Family::kAccesses)},
    {minifloat_rules, bit_of(Family::kConversions)},
    {convert_rules, bit_of(Family::kConversions)},
    {arithmetic_rules, bit_of(Family::kArithmetic)},
    {compare_rules, bit_of(Family::kComparisons)},
    {integer_rules, bit_of(Family::kIntegers)},
    {warp_rules, bit_of(Family::kWarps)},
};

bool has_modifiers(const Instruction& in, std::string_view choices) {
  return any_piece(choices, '|', [&](std::string_view choice) {
    if (choice.find('.') == std::string_view::npos) return in.has(choice);
    return fmt::format("{}.", in.opcode).find(fmt::format(".{}.", choice)) != std::string::npos;
  });
}

bool operands_match(std::string_view term, std::string_view operands) {
  if (term.starts_with('=')) {
    return split_operands(operands).size() == parse_number<std::size_t>(term.substr(1));
  }
  // A special register is a source, so it stands last, and has a longer name than most registers.
  constexpr std::size_t kShortestName = 10;
  const std::size_t at = operands.rfind('%');
  if (at == std::string_view::npos || operands.size() - at < kShortestName) return false;
  const std::string_view name = Scanner(operands.substr(at)).next();
  return one_of(name.substr(0, name.find('.')), term);
}

}  // namespace

std::vector<const Rule*> all_rules() {
  std::vector<const Rule*> rules;
  for (const auto& [table, family] : kTables) {
    for (const Rule& rule : table()) rules.push_back(&rule);
  }
  return rules;
}

Families family_of(const Rule& rule) {
  for (const auto& [table, family] : kTables) {
    if (std::ranges::count(table(), rule.pattern, &Rule::pattern) > 0) return family;
  }
  return 0;
}

Rulebook::Rulebook(const Dialect& dialect) : active_(all_rules()), active_for_accesses_(active_) {
  constexpr int kLastWithPlainAccesses = 62;
  Dialect older = dialect;
  if (dialect.accesses == Accesses::kPlain)
    older.arch = {std::min(dialect.arch.sm, kLastWithPlainAccesses)};
  std::erase_if(active_, [&](const Rule* rule) { return dialect.has(rule->needs); });
  std::erase_if(active_for_accesses_, [&](const Rule* rule) { return older.has(rule->needs); });
}

std::vector<Rulebook::Candidate> Rulebook::match(const Statement& statement) const {
  const Instruction in = Instruction::parse({.opcode = statement.opcode});
  std::vector<Candidate> found;
  for (const Rule* rule : one_of(in.name(), "cp|mbarrier|wmma") ? active_for_accesses_ : active_) {
    const std::string_view names = rule->pattern.substr(0, rule->pattern.find(' '));
    if (!one_of(in.name(), names)) continue;
    Candidate candidate{rule};
    const auto fails = [&](std::string_view term) {
      if (term[0] == '!') return has_modifiers(in, term.substr(1));
      if (term[0] != '%' && term[0] != '=') return !has_modifiers(in, term);
      candidate.operand_term = term;
      return false;
    };
    if (!any_piece(rule->pattern.substr(names.size()), ' ', fails)) found.push_back(candidate);
  }
  return found;
}

const Rule* Rulebook::find(const Statement& statement) {
  auto entry = candidates_.find(statement.opcode);
  if (entry == candidates_.end()) {
    entry = candidates_.emplace(opcodes_.emplace_back(statement.opcode), match(statement)).first;
  }
  for (const auto& [rule, term] : entry->second) {
    if (term.empty() || operands_match(term, statement.operands)) return rule;
  }
  return nullptr;
}

}  // namespace gpushim::ptx
