#pragma once

#include <vector>

#include "ptx/divergence/program.hpp"

namespace gpushim::ptx::divergence {

using Edges = std::vector<std::vector<Id>>;

// A depth-first search from node 0.
struct DepthFirst {
  explicit DepthFirst(const Edges& next);
  // Whether the search came to `node` by way of `ancestor`, or they are the same.
  bool leads_to(Id ancestor, Id node) const {
    return entered[ancestor] <= entered[node] && rank[ancestor] <= rank[node];
  }

  std::vector<Id> order;    // reverse postorder, of the nodes that can be reached
  std::vector<Id> rank;     // of each node in it, or kNone
  std::vector<Id> entered;  // its place in preorder
};

// Each node's immediate dominator; kNone for node 0 and for those that cannot be reached.
std::vector<Id> dominators(const Edges& previous, const DepthFirst& search, Budget& budget);

// The shape of a program's control flow. A loop is known by its head.
struct Graph : DepthFirst {
  Graph(const Program& program, Budget& budget);
  // Every block is within kNone.
  bool contains(Id loop, Id block) const;

  Edges previous;
  std::vector<Id> dominator;
  std::vector<Id> loop_of;  // the innermost loop around each block, or kNone
  std::vector<Id> outer;    // the loop around each loop
};

// Gives each branch back to a loop's head a head of its own, nested in their order. A lock at the
// top of a loop is then a loop of its own. Tells whether `graph` is now out of date.
bool nest_loops(Program& program, const Graph& graph);

}  // namespace gpushim::ptx::divergence
