#pragma once

#include <functional>
#include <vector>

#include "ptx/divergence/conditions.hpp"

namespace gpushim::ptx::divergence {

// What the checks of one kernel share.
struct Analysis {
  const Kernel& kernel;
  const Uniformity& uniformity;
  Budget& budget;
};

// The blocks whose branch can split a warp.
std::vector<Id> splitting_blocks(const Analysis& analysis);

// Whether its guards let one lane through at a time, though which one is not known. This is slow.
bool has_one_lane(const Analysis& analysis, Id block);

// The lanes that have taken one way out of such a block.
struct Side {
  Id block;
  std::size_t index;

  Side other() const { return {block, 1 - index}; }
};

// Those that can be on this side while others are on the other.
Mask lanes_on(const Analysis& analysis, Side side);

// Goes through the ops that these lanes can come to, as far along each path as `visit` returns
// true. `apart` tells whether they may still be without the other side's lanes there.
void follow(const Analysis& analysis, Side side,
            const std::function<bool(Id op, bool apart)>& visit);

// Whether, from sm_70 on, lanes that come to this op go no further without the rest of the warp.
bool awaits_whole_warp(const Analysis& analysis, const Op& op);

}  // namespace gpushim::ptx::divergence
