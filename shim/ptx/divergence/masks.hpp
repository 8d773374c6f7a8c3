#pragma once

#include "ptx/divergence/splits.hpp"

namespace gpushim::ptx::divergence {

// Whether, when lanes of `side` come to `meeting`, their member mask can name a lane that has taken
// the other side.
bool names_other_side(const Analysis& analysis, const Op& meeting, Side side);

}  // namespace gpushim::ptx::divergence
