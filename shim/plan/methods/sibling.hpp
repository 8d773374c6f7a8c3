#pragma once

#include <optional>

namespace gpushim::plan {

// The GPU whose machine code this one is taken to run, if there is one.
std::optional<int> sibling_of(int gpu);

}  // namespace gpushim::plan
