#pragma once

#include "ptx/lower/matrix/factors.hpp"

// Each adds a grid of products to `tiles`, which has two sums for each half, row by row.
namespace gpushim::ptx::matrix {

void add_lane_by_lane(const Product& form, const Factors& factors,
                      const std::vector<Fragment>& tiles, Emitter& out);
// For one row of tiles, after swap_between_lanes of each two across neighbouring quads.
void add_in_column_pairs(const Product& form, const Factors& factors,
                         const std::vector<Fragment>& tiles, Emitter& out);
// Each sum is an f16x2: that of the even k, and that of the odd.
void add_packed_halves(const Product& form, const Factors& factors,
                       const std::vector<Fragment>& tiles, Emitter& out);

}  // namespace gpushim::ptx::matrix
