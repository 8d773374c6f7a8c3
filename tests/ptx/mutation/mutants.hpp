#pragma once

#include <compare>
#include <string>

#include "ptx/lower/rule.hpp"

namespace gpushim::mutation {

// One rule, broken in one way.
struct Mutant {
  static constexpr int kSkipped = -1;
  // Longer replacements repeat themselves.
  static constexpr int kMostPlaces = 16;

  const ptx::Rule* rule = nullptr;
  // The rule is skipped, so that its instructions stay as they are; or else the instruction at this
  // place in all that it emits is left out.
  int place = kSkipped;

  auto operator<=>(const Mutant&) const = default;
};

// Called each time that a mutant would change what the rewriter does, with the instruction that it
// would keep or leave out. Tells whether the mutant is in force.
bool in_force(const Mutant& mutant, std::string_view instruction);

}  // namespace gpushim::mutation
