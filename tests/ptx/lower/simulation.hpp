#pragma once

#include "cases/recipe.hpp"

namespace gpushim::cases {

// The output of `text`, which is the case's own or a lowered one, in the interpreter. A fault
// throws.
Bytes simulate(const Case& c, const std::string& text, int sm);

// Expects the case to pass as it is, and lowered for each GPU and driver that gets another text.
void expect_right_everywhere(const Recipe& recipe);

}  // namespace gpushim::cases
