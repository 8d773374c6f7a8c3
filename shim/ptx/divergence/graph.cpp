#include "ptx/divergence/graph.hpp"

#include <algorithm>
#include <utility>

namespace gpushim::ptx::divergence {
namespace {

// More come of a switch, and not of loops.
constexpr int kMostNestedLatches = 16;
// Much asks which loops a block is in, and goes through them all for that.
constexpr int kDeepestLoop = 256;

Edges edges_of(const Program& program) {
  Edges next;
  next.reserve(program.blocks.size());
  for (const BasicBlock& block : program.blocks) next.push_back(block.next);
  return next;
}

}  // namespace

DepthFirst::DepthFirst(const Edges& next) : rank(next.size(), kNone), entered(next.size(), kNone) {
  std::vector<std::pair<Id, std::size_t>> path = {{0, 0}};
  Id count = entered[0] = 0;
  while (!path.empty()) {
    auto& [node, edge] = path.back();
    if (edge == next[node].size()) {
      order.push_back(node);
      path.pop_back();
    } else if (const Id to = next[node][edge++]; entered[to] == kNone) {
      entered[to] = ++count;
      path.emplace_back(to, 0);
    }
  }
  std::ranges::reverse(order);
  for (Id i = 0; i < order.size(); ++i) rank[order[i]] = i;
}

// Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm".
std::vector<Id> dominators(const Edges& previous, const DepthFirst& search, Budget& budget) {
  std::vector<Id> parent(previous.size(), kNone);
  for (bool changed = true; changed && budget.spend(previous.size());) {
    changed = false;
    for (const Id node : search.order) {
      Id common = kNone;
      for (Id from : previous[node]) {
        if (from != 0 && parent[from] == kNone) continue;
        while (common != kNone && common != from && budget.spend(1)) {
          Id& later = search.rank[common] > search.rank[from] ? common : from;
          later = parent[later];
        }
        common = from;
      }
      changed |= std::exchange(parent[node], common) != common;
    }
  }
  return parent;
}

Graph::Graph(const Program& program, Budget& budget)
    : DepthFirst(edges_of(program)),
      previous(rank.size()),
      loop_of(rank.size(), kNone),
      outer(rank.size(), kNone) {
  for (const Id block : order) {
    for (const Id next : program.blocks[block].next) previous[next].push_back(block);
  }
  dominator = dominators(previous, *this, budget);
  std::vector<int> depth(rank.size());
  // Outer loops come first. This also finds those that can be entered in the middle.
  for (const Id head : order) {
    std::vector<Id> pending;
    const auto add_previous = [&](Id block) {
      std::ranges::copy_if(previous[block], std::back_inserter(pending),
                           [&](Id from) { return leads_to(head, from); });
    };
    add_previous(head);
    if (!pending.empty()) outer[head] = std::exchange(loop_of[head], head);
    depth[head] = outer[head] == kNone ? 0 : depth[outer[head]] + 1;
    if (depth[head] == kDeepestLoop) budget.give_up();
    while (!pending.empty() && budget.spend(1)) {
      const Id block = pending.back();
      pending.pop_back();
      if (std::exchange(loop_of[block], head) != head) add_previous(block);
    }
  }
}

bool Graph::contains(Id loop, Id block) const {
  if (loop == kNone) return true;
  Id around = loop_of[block];
  while (around != kNone && rank[around] > rank[loop]) around = outer[around];
  return around == loop;
}

bool nest_loops(Program& program, const Graph& graph) {
  const std::size_t blocks = program.blocks.size();
  for (const Id head : graph.order) {
    const auto closes = [&](Id from) {
      return graph.loop_of[head] == head && graph.contains(head, from);
    };
    Id outermost = head;
    int latches = 0;
    for (const Id from : graph.previous[head]) {
      if (!closes(from) || ++latches == 1) continue;
      if (latches <= kMostNestedLatches) {
        program.blocks.push_back({.next = {outermost}});
        outermost = program.blocks.size() - 1;
      }
      std::ranges::replace(program.blocks[from].next, head, outermost);
    }
    for (const Id from : graph.previous[head]) {
      if (!closes(from)) std::ranges::replace(program.blocks[from].next, head, outermost);
    }
  }
  return program.blocks.size() > blocks;
}

}  // namespace gpushim::ptx::divergence
