#include "ptx/divergence/splits.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <unordered_map>

namespace gpushim::ptx::divergence {
namespace {

// Whether the fact can hold in one lane at most, as `lane == leader` does.
bool singles_out_a_lane(const Analysis& analysis, const Fact& fact, Id block) {
  const bool is_zero = fact.code == Code::kOther && !fact.holds;
  if (!is_zero && (fact.code != Code::kEqual || !fact.holds)) return false;
  const Value a = analysis.uniformity.value(fact.left, block);
  const Value b = is_zero ? Value() : analysis.uniformity.value(fact.right, block);
  if ((a.unknown_varies | b.unknown_varies) != 0) return false;
  std::set<std::uint32_t> differences;
  for (int lane = 0; lane < kWarpSize; ++lane)
    differences.insert(static_cast<std::uint32_t>(a.known[lane]) -
                       static_cast<std::uint32_t>(b.known[lane]));
  return differences.size() == kWarpSize;
}

}  // namespace

std::vector<Id> splitting_blocks(const Analysis& analysis) {
  std::vector<Id> found;
  std::ranges::copy_if(analysis.kernel.graph.order, std::back_inserter(found), [&](Id block) {
    return !analysis.kernel.reconvergence.staying[block].empty() &&
           analysis.uniformity.diverges(block);
  });
  return found;
}

bool has_one_lane(const Analysis& analysis, Id block) {
  return std::ranges::any_of(
      facts_in_block(analysis.kernel, block, kNone, analysis.budget),
      [&](const Fact& fact) { return singles_out_a_lane(analysis, fact, block); });
}

Mask lanes_on(const Analysis& analysis, Side side) {
  const Mask others = analysis.uniformity.lanes(side.block, side.other().index);
  return analysis.uniformity.lanes(side.block, side.index) &
         (std::has_single_bit(others) ? ~others : kAllLanes);
}

void follow(const Analysis& analysis, Side side, const std::function<bool(Id, bool)>& visit) {
  const auto& [program, graph, reconvergence] = analysis.kernel;
  // They do not take a later branch against what they know, until its values are made anew.
  const Facts facts = facts_on_side(program, side.block, side.index);
  const auto renews_facts = [&](Id block) {
    return std::ranges::any_of(facts, [&](const Fact& fact) {
      return analysis.kernel.program.ops[fact.left].block == block ||
             analysis.kernel.program.ops[fact.right].block == block;
    });
  };
  struct State {
    Id block;
    Mask lanes;
    bool apart;
    bool informed;
  };
  std::unordered_map<std::uint64_t, Mask> seen;
  std::vector<State> pending = {
      {program.blocks[side.block].next[side.index], lanes_on(analysis, side), true, true}};
  while (!pending.empty()) {
    State at = pending.back();
    pending.pop_back();
    at.apart &=
        at.block != reconvergence.point[side.block] || reconvergence.drops_lanes(side.block);
    at.informed &= !renews_facts(at.block);
    Mask& before = seen[std::uint64_t{at.block} << 2 | at.apart << 1 | at.informed];
    if ((at.lanes & ~before) == 0) continue;
    before |= at.lanes;
    const BasicBlock& block = program.blocks[at.block];
    if (!analysis.budget.spend(32 + block.ops.size())) return;
    if (!std::ranges::all_of(block.ops, [&](Id op) { return visit(op, at.apart); })) continue;
    for (std::size_t way = 0; way < block.next.size(); ++way) {
      if (at.informed && contradict(facts, facts_on_side(program, at.block, way))) continue;
      pending.push_back({block.next[way], at.lanes & analysis.uniformity.lanes(at.block, way),
                         at.apart, at.informed});
    }
  }
}

bool awaits_whole_warp(const Analysis& analysis, const Op& op) {
  if (!op.meets() || op.code == Code::kUnknownCall) return false;
  const Value mask = analysis.uniformity.value(op.inputs[0], op.block);
  return mask.is_exact() && mask.known.is_uniform() &&
         static_cast<Mask>(mask.known[0]) == kAllLanes;
}

}  // namespace gpushim::ptx::divergence
