// With BROKEN_RULE=RULE:OPCODE, each rule whose pattern starts so leaves out such instructions.
#include "../ptx/mutation/mutants.hpp"
#include "base/text.hpp"
#include "base/variable.hpp"

namespace gpushim::mutation {

bool in_force(const Mutant& mutant, std::string_view instruction) {
  static const std::string wanted = variable("BROKEN_RULE");
  const auto parts = split(wanted, ':');
  return parts.size() == 2 && mutant.place != Mutant::kSkipped &&
         mutant.rule->pattern.starts_with(parts[0]) && instruction.starts_with(parts[1]);
}

}  // namespace gpushim::mutation
