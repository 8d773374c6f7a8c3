#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/lower/rule.hpp"
#include "ptx/scanner.hpp"

namespace gpushim::ptx {

// In the order in which they are tried.
std::vector<const Rule*> all_rules();
Families family_of(const Rule& rule);

// Finds the rule for an instruction. A module has few distinct opcodes, so each is matched once.
class Rulebook {
 public:
  explicit Rulebook(const Dialect& dialect);

  // Null if the instruction stays as it is.
  const Rule* find(const Statement& statement);

 private:
  // A rule that fits an opcode, with its term about operands if it has one.
  struct Candidate {
    const Rule* rule;
    std::string_view operand_term;
  };

  std::vector<Candidate> match(const Statement& statement) const;

  std::vector<const Rule*> active_;
  std::vector<const Rule*> active_for_accesses_;  // see Accesses
  std::deque<std::string> opcodes_;               // owns the keys below
  std::unordered_map<std::string_view, std::vector<Candidate>> candidates_;
};

}  // namespace gpushim::ptx
