#include "ptx/divergence/masks.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace gpushim::ptx::divergence {
namespace {

constexpr int kDeepestMask = 8;

// Judges the masks that lanes hold as they take one side of a branch.
class MasksAtBranch {
 public:
  MasksAtBranch(const Analysis& analysis, Side side)
      : analysis_(analysis),
        program_(analysis.kernel.program),
        side_(side),
        own_facts_(facts_on_side(program_, side.block, side.index)),
        other_facts_(facts_on_side(program_, side.block, side.other().index)) {}

  bool spans(Id mask, int depth = 0) const {
    const Value value = analysis_.uniformity.value(mask, side_.block);
    if (value.is_exact()) return spans(value.known);
    if (depth == kDeepestMask || !analysis_.budget.spend(64)) return true;
    const Op& op = program_.ops[mask];
    const auto input_spans = [&](Id input) { return spans(input, depth + 1); };
    switch (op.code) {
      case Code::kBallot:
        return others_may_vote(op, true) && input_spans(op.inputs[0]);
      case Code::kNot:
        return program_.ops[op.inputs[0]].code != Code::kBallot ||
               others_may_vote(program_.ops[op.inputs[0]], false);
      case Code::kXor:
        return !is_rest_of_ballot(op.inputs[0], op.inputs[1]) &&
               !is_rest_of_ballot(op.inputs[1], op.inputs[0]);
      case Code::kAnd:
        return std::ranges::all_of(op.inputs, input_spans);
      case Code::kSelect:
        return (may_hold(op.inputs[0], true) && input_spans(op.inputs[1])) ||
               (may_hold(op.inputs[0], false) && input_spans(op.inputs[2]));
      case Code::kPhi:
        for (std::size_t i = 0; i < op.inputs.size(); ++i) {
          if (op.heads_loop || (may_have_come_by(op.block, i) && input_spans(op.inputs[i])))
            return true;
        }
        return false;
      default:
        return true;
    }
  }

 private:
  bool spans(const LaneTable& masks) const {
    const LaneBits parted = analysis_.uniformity.condition(side_.block).varies();
    const Mask others = lanes_on(analysis_, side_.other());
    return 0 != (lanes_on(analysis_, side_) & lanes_where([&](int lane) {
                   const Mask unlike =
                       lanes_where([&](int to) { return ((to ^ lane) & parted) != 0; });
                   return (masks[lane] & others & unlike) != 0;
                 }));
  }

  bool others_may_vote(const Op& ballot, bool vote) const {
    return !contradict(facts_of(program_, ballot.inputs[1], vote), other_facts_);
  }
  bool may_hold(Id condition, bool truth) const {
    return !contradict(facts_of(program_, condition, truth), own_facts_);
  }

  // For `ballot(members, p) ^ members`, where the other side has voted for p.
  bool is_rest_of_ballot(Id ayes, Id members) const {
    const Op* op = &program_.ops[ayes];
    if (op->code == Code::kAnd && op->inputs[1] == members) op = &program_.ops[op->inputs[0]];
    return op->code == Code::kBallot && op->inputs[0] == members && !others_may_vote(*op, false);
  }

  bool may_have_come_by(Id join, std::size_t way) const {
    const Edges& previous = analysis_.kernel.graph.previous;
    Id from = previous[join][way];
    if (program_.blocks[from].next.size() == 1 && previous[from].size() == 1)
      join = std::exchange(from, previous[from][0]);
    return !contradict(facts_on_side(program_, from, program_.blocks[from].next[0] != join),
                       own_facts_);
  }

  const Analysis& analysis_;
  const Program& program_;
  Side side_;
  Facts own_facts_;
  Facts other_facts_;
};

// Such a mask names only lanes that were there when it was made.
bool is_gathered(const Op& op) {
  return op.code == Code::kActiveMask || op.code == Code::kBallot || op.code == Code::kMatch;
}

// Values whose lanes include all those of the mask that `op` makes.
std::vector<Id> supersets(const Program& program, const Op& op) {
  if (op.code == Code::kXor || op.code == Code::kOr) return op.inputs;
  if (op.code == Code::kSelect) return {op.inputs[1], op.inputs[2]};
  if (op.code != Code::kAnd) return {};
  const bool takes_first =
      is_gathered(program.ops[op.inputs[0]]) || program.ops[op.inputs[1]].code == Code::kNot;
  return {op.inputs[takes_first ? 0 : 1]};
}

}  // namespace

// Follows the mask back along every path to the branch.
bool names_other_side(const Analysis& analysis, const Op& meeting, Side side) {
  const auto& [program, graph, reconvergence] = analysis.kernel;
  const MasksAtBranch masks(analysis, side);
  if (analysis.uniformity.value(meeting.inputs[0], meeting.block).is_exact())
    return masks.spans(meeting.inputs[0]);
  std::set<std::pair<Id, Id>> seen;
  std::vector<std::pair<Id, Id>> pending = {{meeting.block, meeting.inputs[0]}};
  while (!pending.empty() && analysis.budget.spend(32)) {
    const auto [block, mask] = pending.back();
    pending.pop_back();
    const Op& maker = program.ops[mask];
    const bool is_made_here = maker.block == block;
    if (!seen.emplace(block, mask).second || (is_made_here && is_gathered(maker))) continue;
    const std::vector<Id> wider = is_made_here ? supersets(program, maker) : std::vector<Id>();
    for (const Id value : wider) pending.emplace_back(block, value);
    for (std::size_t i = 0; i < graph.previous[block].size() && wider.empty(); ++i) {
      const Id from = graph.previous[block][i];
      const Id earlier = is_made_here && maker.code == Code::kPhi ? maker.inputs[i] : mask;
      if (from != side.block) {
        pending.emplace_back(from, earlier);
      } else if (program.blocks[from].next[side.index] == block && masks.spans(earlier)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace gpushim::ptx::divergence
