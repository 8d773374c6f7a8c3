#pragma once

#include "ptx/lower/matrix/factors.hpp"

namespace gpushim::ptx::matrix {

inline constexpr Needs kVolta = {70, {6, 4}};

// Adds a grid of products to `tiles`, once each sum has moved to the lane that volta_lane says.
void add_on_volta(const Product& form, const Factors& factors, const std::vector<Fragment>& tiles,
                  Emitter& out);
// Clears `rows` in the factors that it needs in registers.
void choose_sources_on_volta(Factors& factors);
// The lane from which to take a sum, on the way into Volta's layout or out of it.
std::string volta_lane(bool entering, Emitter& out);

}  // namespace gpushim::ptx::matrix
