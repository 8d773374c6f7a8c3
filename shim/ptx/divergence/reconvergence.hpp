#pragma once

#include "ptx/divergence/graph.hpp"

namespace gpushim::ptx::divergence {

// Where the sides of each branch come together again before sm_70: at the first block that both
// must pass. Lanes with nothing left to do with others are not waited for, which is how ptxas
// treats an early return.
struct Reconvergence {
  Reconvergence(const Program& program, const Graph& graph, Budget& budget);
  // Whether the lanes on one side of this branch just leave.
  bool drops_lanes(Id block) const { return staying[block].size() < 2; }

  Edges staying;          // each block's successors, without those where lanes leave
  std::vector<Id> point;  // kNone if the sides never come together
};

}  // namespace gpushim::ptx::divergence
