#include "ptx/divergence/conditions.hpp"

#include <algorithm>

namespace gpushim::ptx::divergence {
namespace {

constexpr std::size_t kMostFacts = 32;

std::optional<bool> constant_truth(const Op& op) {
  return op.code == Code::kConstant ? std::optional(op.number != 0) : std::nullopt;
}

// Adds the values whose truth follows from that of `op`.
void add_causes(const Program& program, const Op& op, bool truth,
                std::vector<std::pair<Id, bool>>& causes) {
  const auto is = [&](std::size_t input, bool wanted) {
    return constant_truth(program.ops[op.inputs[input]]) == wanted;
  };
  if (op.code == Code::kNot && op.bits == 1) causes.emplace_back(op.inputs[0], !truth);
  if (op.code == Code::kConvert && (truth || op.bits <= 32))
    causes.emplace_back(op.inputs[0], truth);
  if (op.code == Code::kEqual && is(1, false)) causes.emplace_back(op.inputs[0], !truth);
  if (op.code == Code::kXor && op.bits == 1 && (is(1, true) || is(1, false)))
    causes.emplace_back(op.inputs[0], truth != is(1, true));
  if (op.code == (truth ? Code::kAnd : Code::kOr)) {
    for (const Id input : op.inputs) causes.emplace_back(input, truth);
  }
  if (op.code == Code::kSelect && (is(1, !truth) || is(2, !truth)))
    causes.emplace_back(op.inputs[0], is(2, !truth));
  if (op.code != Code::kPhi || op.inputs.size() != 2 || op.heads_loop) return;
  // As for `a && b`.
  for (const std::size_t input : {0, 1}) {
    if (is(input, !truth)) causes.emplace_back(op.inputs[1 - input], truth);
  }
}

}  // namespace

Id unconverted(const Program& program, Id value) {
  while (program.ops[value].code == Code::kConvert) value = program.ops[value].inputs[0];
  return value;
}

Facts facts_of(const Program& program, Id value, bool truth) {
  Facts facts;
  std::vector<std::pair<Id, bool>> causes = {{value, truth}};
  for (std::size_t i = 0; i < std::min(causes.size(), kMostFacts); ++i) {
    const auto [id, holds] = causes[i];
    const Op& op = program.ops[id];
    if (op.code == Code::kEqual || op.code == Code::kFloatEqual) {
      const auto [left, right] = std::minmax(op.inputs[0], op.inputs[1]);
      facts.push_back({op.code, left, right, holds});
    } else if (op.code == Code::kLess) {
      facts.push_back({op.code, op.inputs[0], op.inputs[1], holds});
    } else if (op.code != Code::kUndefined) {
      facts.push_back({Code::kOther, id, id, holds});
    }
    add_causes(program, op, holds, causes);
  }
  return facts;
}

Facts facts_on_side(const Program& program, Id block, std::size_t side) {
  if (program.blocks[block].next.size() < 2) return {};
  return facts_of(program, program.condition(block), side == 0);
}

Facts facts_in_block(const Kernel& kernel, Id block, Id loop, Budget& budget) {
  const Graph& graph = kernel.graph;
  Facts facts;
  for (Id at = block; at != 0 && at != loop && budget.spend(kMostFacts); at = graph.dominator[at]) {
    const Id from = graph.dominator[at];
    const bool has_one_way_in = std::ranges::all_of(graph.previous[at], [&](Id other) {
      return other == from || (graph.loop_of[at] == at && graph.contains(at, other));
    });
    // Lanes that have left a loop may have done so in different iterations.
    if (!has_one_way_in || !graph.contains(graph.loop_of[from], block)) continue;
    const Facts more =
        facts_on_side(kernel.program, from, kernel.program.blocks[from].next[0] != at);
    facts.insert(facts.end(), more.begin(), more.end());
  }
  return facts;
}

bool contradict(const Facts& a, const Facts& b) {
  return std::ranges::any_of(a, [&](Fact fact) {
    fact.holds = !fact.holds;
    return std::ranges::find(b, fact) != b.end();
  });
}

}  // namespace gpushim::ptx::divergence
