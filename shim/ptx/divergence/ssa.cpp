// Cytron and others, "Efficiently Computing Static Single Assignment Form".
#include "ptx/divergence/ssa.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace gpushim::ptx::divergence {
namespace {

constexpr std::size_t kStepsPerPhiInput = 16;

Edges dominance_frontiers(const Graph& graph, Budget& budget) {
  Edges frontiers(graph.previous.size());
  for (const Id join : graph.order) {
    for (Id at : graph.previous[join]) {
      for (; at != graph.dominator[join] && budget.spend(1); at = graph.dominator[at]) {
        if (!frontiers[at].empty() && frontiers[at].back() == join) break;
        frontiers[at].push_back(join);
      }
    }
  }
  return frontiers;
}

// As (register, block), sorted. It leaves out the registers that need no phi, which are most:
// those that are written once, before every use.
std::vector<std::pair<Id, Id>> writes_that_join(const Program& program, const Graph& graph,
                                                const DepthFirst& tree) {
  std::vector<Id> home(program.registers, kNone);
  std::vector<bool> joins(program.registers);
  for (const Id block : graph.order) {
    for (const Id id : program.blocks[block].ops) {
      const Op& op = program.ops[id];
      for (const Id reg : op.inputs) {
        if (home[reg] == kNone || !tree.leads_to(home[reg], block)) joins[reg] = true;
      }
      if (op.result != kNone && std::exchange(home[op.result], block) != kNone)
        joins[op.result] = true;
    }
  }
  std::vector<std::pair<Id, Id>> writes;
  for (const Op& op : program.ops) {
    if (op.result != kNone && joins[op.result] && graph.rank[op.block] != kNone)
      writes.emplace_back(op.result, op.block);
  }
  std::ranges::sort(writes);
  return writes;
}

Edges place_phis(Program& program, const Graph& graph, const DepthFirst& tree, Budget& budget) {
  const Edges frontiers = dominance_frontiers(graph, budget);
  Edges phis(program.blocks.size());
  for (const auto& [reg, written] : writes_that_join(program, graph, tree)) {
    for (std::vector<Id> pending = {written}; !pending.empty();) {
      const Id block = pending.back();
      pending.pop_back();
      for (const Id join : frontiers[block]) {
        if (!budget.spend(1)) return phis;
        if (!phis[join].empty() && program.ops[phis[join].back()].result == reg) continue;
        const std::size_t count = graph.previous[join].size();
        budget.spend(kStepsPerPhiInput * count);
        phis[join].push_back(program.add({.code = Code::kPhi,
                                          .heads_loop = graph.loop_of[join] == join,
                                          .block = join,
                                          .result = reg,
                                          .inputs = std::vector<Id>(count)}));
        pending.push_back(join);
      }
    }
  }
  return phis;
}

void rename(Program& program, const Graph& graph, const DepthFirst& tree, const Edges& phis) {
  std::vector<Id> current(program.registers, 0);
  struct Hidden {
    Id block, reg, value;
  };
  std::vector<Hidden> hidden;
  // In a tree, reverse postorder is a preorder.
  for (const Id block : tree.order) {
    for (; !hidden.empty() && !tree.leads_to(hidden.back().block, block); hidden.pop_back())
      current[hidden.back().reg] = hidden.back().value;
    std::vector<Id>& ops = program.blocks[block].ops;
    ops.insert(ops.begin(), phis[block].begin(), phis[block].end());
    for (const Id id : ops) {
      Op& op = program.ops[id];
      if (op.code != Code::kPhi) {
        for (Id& input : op.inputs) input = current[input];
      }
      if (op.result == kNone) continue;
      const Id value = op.code == Code::kMove ? op.inputs[0] : id;
      hidden.push_back({block, op.result, std::exchange(current[op.result], value)});
    }
    for (const Id next : program.blocks[block].next) {
      // Predecessors are listed by rank.
      const auto& previous = graph.previous[next];
      const auto at = std::ranges::lower_bound(previous, graph.rank[block], {},
                                               [&](Id from) { return graph.rank[from]; });
      for (const Id phi : phis[next])
        program.ops[phi].inputs[at - previous.begin()] = current[program.ops[phi].result];
    }
  }
}

// A phi of one value is that value.
void remove_copies(Program& program, const Graph& graph, const Edges& phis, Budget& budget) {
  std::vector<Id> same(program.ops.size());
  std::iota(same.begin(), same.end(), 0);
  const auto resolve = [&](Id& value) {
    while (same[value] != value) value = same[value] = same[same[value]];
  };
  for (bool changed = true; std::exchange(changed, false) && budget.spend(same.size());) {
    for (const Id block : graph.order) {
      for (const Id phi : phis[block]) {
        std::vector<Id>& inputs = program.ops[phi].inputs;
        std::ranges::for_each(inputs, resolve);
        const auto fits = [&](Id input) { return input == phi || input == inputs[0]; };
        if (same[phi] != phi || inputs[0] == phi || !std::ranges::all_of(inputs, fits)) continue;
        same[phi] = inputs[0];
        changed = true;
      }
    }
  }
  for (const Id block : graph.order) {
    std::erase_if(program.blocks[block].ops,
                  [&](Id id) { return same[id] != id || program.ops[id].code == Code::kMove; });
    for (const Id id : program.blocks[block].ops)
      std::ranges::for_each(program.ops[id].inputs, resolve);
  }
}

}  // namespace

void convert_to_ssa(Program& program, const Graph& graph, Budget& budget) {
  Edges children(program.blocks.size());
  for (const Id block : graph.order) {
    if (block != 0) children[graph.dominator[block]].push_back(block);
  }
  const DepthFirst tree(children);
  const Edges phis = place_phis(program, graph, tree, budget);
  if (budget.is_spent()) return;
  rename(program, graph, tree, phis);
  remove_copies(program, graph, phis, budget);
}

}  // namespace gpushim::ptx::divergence
