#include "ptx/divergence/polls.hpp"

#include <algorithm>
#include <unordered_set>

namespace gpushim::ptx::divergence {
namespace {

class LoopReader {
 public:
  LoopReader(const Kernel& kernel, Id head, Budget& budget)
      : kernel_(kernel),
        ops_(kernel.program.ops),
        graph_(kernel.graph),
        head_(head),
        budget_(budget) {}

  void add_polls(const std::vector<Id>& blocks, std::vector<Poll>& polls) {
    const auto has_fence = [&](Id block) {
      return std::ranges::any_of(kernel_.program.blocks[block].ops,
                                 [&](Id id) { return ops_[id].code == Code::kFence; });
    };
    // A fence keeps the compiler from reading a plain variable only once.
    const bool fenced = std::ranges::any_of(blocks, has_fence);
    std::vector<Poll> found;
    for (const Id id : deciding_values(blocks)) {
      const Op& op = ops_[id];
      if (!op.reads() || !(op.ordered || (fenced && op.space != Space::kConstant))) continue;
      const bool moves = changes_each_time(op.inputs[0]);
      if (op.ordered || !moves) found.push_back({id, head_, moves});
    }
    if (!found.empty() && !is_lock_free()) polls.insert(polls.end(), found.begin(), found.end());
  }

 private:
  bool is_inside(Id value) const { return graph_.contains(head_, ops_[value].block); }
  const std::vector<Id>& next(Id block) const { return kernel_.program.blocks[block].next; }

  // The values in the loop on which its end depends, by way of data or of branches.
  std::vector<Id> deciding_values(const std::vector<Id>& blocks) {
    std::vector<Id> found;
    std::unordered_set<Id> seen;
    std::unordered_set<Id> walked;
    const auto add = [&](Id value) {
      if (is_inside(value) && seen.insert(value).second) found.push_back(value);
    };
    // The branches that decide whether lanes come to `block`, and where they go from it.
    const auto add_branches = [&](Id block, bool own) {
      if (own && next(block).size() == 2) add(kernel_.program.condition(block));
      for (std::vector<Id> pending = {block}; !pending.empty() && budget_.spend(1);) {
        const Id at = pending.back();
        pending.pop_back();
        if (at == head_ || !graph_.contains(head_, at) || !walked.insert(at).second) continue;
        // Whichever way lanes take from its dominator, they come here.
        const Id above = graph_.dominator[at];
        if (kernel_.reconvergence.point[above] == at) {
          pending.push_back(above);
          continue;
        }
        for (const Id from : graph_.previous[at]) {
          if (kernel_.reconvergence.staying[from].size() == 2) add(kernel_.program.condition(from));
          pending.push_back(from);
        }
      }
    };
    for (const Id block : blocks) {
      const auto leaves = [&](Id to) {
        return !graph_.contains(head_, to) && !kernel_.program.blocks[to].traps;
      };
      if (std::ranges::any_of(next(block), leaves)) add_branches(block, true);
    }
    for (std::size_t i = 0; i < found.size() && budget_.spend(16); ++i) {
      const Op& op = ops_[found[i]];
      for (const Id input : op.inputs) add(input);
      if (op.code != Code::kPhi) continue;
      for (const Id from : graph_.previous[op.block]) add_branches(from, true);
    }
    return found;
  }

  bool changes_each_time(Id address) {
    std::unordered_set<Id> seen;
    for (std::vector<Id> pending = {address}; !pending.empty() && budget_.spend(16);) {
      const Id id = pending.back();
      pending.pop_back();
      const Op& op = ops_[id];
      if (!is_inside(id) || !seen.insert(id).second || op.may_be_stack) continue;
      if (op.heads_loop || op.code == Code::kAtomic) return true;
      pending.insert(pending.end(), op.inputs.begin(), op.inputs.end());
    }
    return false;
  }

  // Whether the value is what the loop last read, and not one that it hopes for.
  bool was_read(Id expected) const {
    const auto is_read = [&](Id value) {
      value = unconverted(kernel_.program, value);
      return ops_[value].reads() && ops_[value].ordered && is_inside(value);
    };
    const Op& op = ops_[expected];
    if (op.code != Code::kPhi || op.block != head_) return is_read(expected);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      if (graph_.contains(head_, graph_.previous[head_][i]) && !is_read(op.inputs[i])) return false;
    }
    return true;
  }

  bool lost_a_race(const Fact& fact) const {
    if (fact.holds || (fact.code != Code::kEqual && fact.code != Code::kFloatEqual)) return false;
    const auto swap_failed = [&](Id result, Id expected) {
      const Op& swap = ops_[unconverted(kernel_.program, result)];
      expected = unconverted(kernel_.program, expected);
      return swap.code == Code::kCompareAndSwap &&
             unconverted(kernel_.program, swap.inputs[1]) == expected && was_read(expected);
    };
    return swap_failed(fact.left, fact.right) || swap_failed(fact.right, fact.left);
  }

  bool is_lock_free() const {
    return std::ranges::all_of(graph_.previous[head_], [&](Id from) {
      const auto lost = [&](const Fact& fact) { return lost_a_race(fact); };
      return !graph_.contains(head_, from) ||
             std::ranges::any_of(facts_on_side(kernel_.program, from, next(from)[0] != head_),
                                 lost) ||
             std::ranges::any_of(facts_in_block(kernel_, from, head_, budget_), lost);
    });
  }

  const Kernel& kernel_;
  const std::vector<Op>& ops_;
  const Graph& graph_;
  Id head_;
  Budget& budget_;
};

}  // namespace

std::vector<Poll> find_polls(const Kernel& kernel, Budget& budget) {
  const Graph& graph = kernel.graph;
  Edges bodies(graph.loop_of.size());
  std::vector<bool> may_poll(bodies.size());
  for (const Id block : graph.order) {
    const bool polls = std::ranges::any_of(
        kernel.program.blocks[block].ops, [&](Id id) { return kernel.program.ops[id].may_poll(); });
    for (Id loop = graph.loop_of[block]; loop != kNone && budget.spend(4);
         loop = graph.outer[loop]) {
      bodies[loop].push_back(block);
      if (polls) may_poll[loop] = true;
    }
  }
  std::vector<Poll> polls;
  for (const Id head : graph.order) {
    if (may_poll[head] && budget.spend(16 * bodies[head].size()))
      LoopReader(kernel, head, budget).add_polls(bodies[head], polls);
  }
  return polls;
}

}  // namespace gpushim::ptx::divergence
