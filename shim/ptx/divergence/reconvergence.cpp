#include "ptx/divergence/reconvergence.hpp"

#include <algorithm>
#include <unordered_set>

namespace gpushim::ptx::divergence {
namespace {

// The blocks that lead to a meeting of lanes, or to a loop in which they may wait.
std::vector<bool> blocks_that_matter(const Program& program, const Graph& graph) {
  std::vector<bool> matters(program.blocks.size());
  std::vector<Id> pending;
  for (const Id block : graph.order) {
    const auto needs_others = [&](Id id) {
      return program.ops[id].meets() || (program.may_poll(id) && graph.loop_of[block] != kNone);
    };
    if (std::ranges::any_of(program.blocks[block].ops, needs_others)) pending.push_back(block);
  }
  while (!pending.empty()) {
    const Id block = pending.back();
    pending.pop_back();
    if (matters[block]) continue;
    matters[block] = true;
    pending.insert(pending.end(), graph.previous[block].begin(), graph.previous[block].end());
  }
  return matters;
}

// Whether the code from `start` on runs into other code, short of the kernel's end.
bool joins_other_code(const Program& program, const Graph& graph, Id start, Budget& budget) {
  std::unordered_set<Id> tail = {start};
  for (std::vector<Id> pending = {start}; !pending.empty() && budget.spend(16);) {
    const Id at = pending.back();
    pending.pop_back();
    const BasicBlock& block = program.blocks[at];
    const bool is_own =
        at == start ? graph.previous[at].size() == 1 : tail.contains(graph.dominator[at]);
    if (!is_own && !block.ops.empty() && !block.traps) return true;
    std::ranges::copy_if(block.next, std::back_inserter(pending),
                         [&](Id next) { return tail.insert(next).second; });
  }
  return false;
}

Edges staying_edges(const Program& program, const Graph& graph, Budget& budget) {
  const std::vector<bool> matters = blocks_that_matter(program, graph);
  Edges staying(program.blocks.size());
  for (const Id block : graph.order) {
    if (!matters[block]) continue;
    // Where a loop's exits join, lanes do wait, and so a break's own code runs in its iteration.
    std::ranges::copy_if(
        program.blocks[block].next, std::back_inserter(staying[block]), [&](Id to) {
          return matters[to] ||
                 (graph.loop_of[block] != kNone && joins_other_code(program, graph, to, budget));
        });
  }
  return staying;
}

}  // namespace

// Dominators of the reversed graph, whose node 0 is the end and whose node n + 1 is block n.
Reconvergence::Reconvergence(const Program& program, const Graph& graph, Budget& budget)
    : staying(staying_edges(program, graph, budget)), point(staying.size(), kNone) {
  Edges forward(staying.size() + 1);
  Edges backward(staying.size() + 1);
  const auto link = [&](Id from, Id to) {
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  std::vector<bool> has_exit(staying.size());
  for (const Id block : graph.order) {
    if (staying[block].empty()) link(block + 1, 0);
    for (const Id next : staying[block]) {
      link(block + 1, next + 1);
      for (Id loop = graph.loop_of[block]; !graph.contains(loop, next); loop = graph.outer[loop])
        has_exit[loop] = true;
    }
  }
  // A loop that lanes only drop out of is given an end, after its last block.
  for (const Id head : graph.order) {
    if (graph.loop_of[head] == head && !has_exit[head]) link(graph.previous[head].back() + 1, 0);
  }
  const std::vector<Id> after = dominators(forward, DepthFirst(backward), budget);
  for (const Id block : graph.order) {
    if (after[block + 1] != 0 && after[block + 1] != kNone) point[block] = after[block + 1] - 1;
  }
}

}  // namespace gpushim::ptx::divergence
