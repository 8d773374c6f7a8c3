#include "ptx/divergence/uniformity.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>
#include <utility>

#include "ptx/divergence/ssa.hpp"
#include "ptx/divergence/stack.hpp"

namespace gpushim::ptx::divergence {
namespace {

constexpr std::size_t kStepsPerValue = 16;

}  // namespace

std::optional<Kernel> Kernel::prepare(Program program, Budget& budget) {
  if (budget.is_spent()) return std::nullopt;
  Graph graph(program, budget);
  if (!budget.is_spent() && nest_loops(program, graph)) graph = Graph(program, budget);
  if (!budget.is_spent()) promote_stack(program, graph, budget);
  if (!budget.is_spent()) convert_to_ssa(program, graph, budget);
  if (budget.is_spent()) return std::nullopt;
  Reconvergence reconvergence(program, graph, budget);
  return Kernel{std::move(program), std::move(graph), std::move(reconvergence)};
}

// Starts with everything uniform and no lane anywhere, and goes round until nothing changes.
Uniformity::Uniformity(const Kernel& kernel, BlockShape shape, Budget& budget)
    : program_(kernel.program),
      graph_(kernel.graph),
      reconvergence_(kernel.reconvergence),
      shape_(shape),
      budget_(budget),
      values_(program_.ops.size()),
      needed_(values_.size()),
      changed_at_(values_.size()),
      updated_at_(program_.blocks.size()),
      lanes_(updated_at_.size()),
      splits_(lanes_.size()),
      arrivals_(lanes_.size()),
      exits_(lanes_.size()) {
  find_needed_ops();
  lanes_[0] = kAllLanes;
  for (bool changed = true; std::exchange(changed, false) && budget.spend(values_.size());) {
    for (const Id block : graph_.order) changed |= !budget.is_spent() && update(block);
  }
}

void Uniformity::find_needed_ops() {
  std::vector<Id> pending;
  for (const Id block : graph_.order) {
    for (const Id id : program_.blocks[block].ops) {
      const Op& op = program_.ops[id];
      if (op.code == Code::kBranch) pending.push_back(id);
      if (op.meets() || op.is_access()) pending.push_back(op.inputs[0]);
    }
  }
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    if (needed_[id]) continue;
    needed_[id] = true;
    pending.insert(pending.end(), program_.ops[id].inputs.begin(), program_.ops[id].inputs.end());
  }
}

Value Uniformity::value(Id op, Id block) const {
  LaneBits varies = 0;
  for (Id loop = graph_.loop_of[program_.ops[op].block]; !graph_.contains(loop, block);
       loop = graph_.outer[loop]) {
    varies |= exits_[loop];
  }
  return scattered(values_[op], varies);
}

Mask Uniformity::lanes(Id block, std::size_t side) const {
  if (program_.blocks[block].next.size() < 2 || lanes_[block] == 0) return lanes_[block];
  return lanes_[block] & (side == 0 ? condition(block).may_be_true : condition(block).may_be_false);
}

bool Uniformity::diverges(Id block) const {
  return program_.blocks[block].next.size() == 2 && std::popcount(lanes_[block]) > 1 &&
         lanes(block, 0) != 0 && lanes(block, 1) != 0 && condition(block).varies() != 0;
}

Value Uniformity::merged(Id phi) const {
  const Op& op = program_.ops[phi];
  std::optional<Value> result;
  if (changed_at_[phi] != 0) result = values_[phi];
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const Id from = graph_.previous[op.block][i];
    const Mask arriving = lanes(from, program_.blocks[from].next[0] == op.block ? 0 : 1);
    if (arriving == 0 || op.inputs[i] == 0) continue;
    Value input = value(op.inputs[i], op.block);
    input.may_be_true &= arriving;
    input.may_be_false &= arriving;
    result = result ? either(*result, input, phi) : input;
  }
  return scattered(result.value_or(Value{}), arrivals_[op.block]);
}

bool Uniformity::update(Id block) {
  if (lanes_[block] == 0) return false;
  const Id before = clock_;
  const Id last = updated_at_[block];
  std::vector<Value> inputs;
  for (const Id id : program_.blocks[block].ops) {
    const Op& op = program_.ops[id];
    const bool is_current =
        last != 0 && op.code != Code::kPhi &&
        std::ranges::all_of(op.inputs, [&](Id i) { return changed_at_[i] <= last; });
    if (!needed_[id] || is_current || !budget_.spend(kStepsPerValue * op.inputs.size())) continue;
    inputs.clear();
    if (op.code != Code::kPhi) {
      for (const Id input : op.inputs) inputs.push_back(value(input, block));
    }
    Value result = op.code == Code::kPhi ? merged(id) : evaluate(op, id, inputs, shape_);
    if (changed_at_[id] != 0 && result == values_[id]) continue;
    values_[id] = std::move(result);
    changed_at_[id] = ++clock_;
  }
  updated_at_[block] = clock_;
  const std::vector<Id>& next = program_.blocks[block].next;
  for (std::size_t side = 0; side < next.size(); ++side) {
    clock_ += (lanes(block, side) & ~lanes_[next[side]]) != 0;
    lanes_[next[side]] |= lanes(block, side);
  }
  if (diverges(block) && (condition(block).varies() & ~splits_[block]) != 0) {
    ++clock_;
    note_divergence(block, splits_[block] |= condition(block).varies());
  }
  return clock_ != before;
}

// Each block on the way to the reconvergence point is labelled with the side that it comes from.
// One that comes from two is a join, and gets a label of its own.
void Uniformity::note_divergence(Id block, LaneBits varies) {
  if (reconvergence_.drops_lanes(block)) return;
  const Id point = reconvergence_.point[block];
  std::unordered_map<Id, Id> labels;
  // By loops gone round, then by rank, so that a block waits for all that lead to it.
  std::map<std::pair<Id, Id>, Id> pending;
  const auto arrive = [&](Id from, Id to, Id label, Id rounds) {
    for (Id loop = graph_.loop_of[from]; !graph_.contains(loop, to); loop = graph_.outer[loop]) {
      if (!graph_.contains(loop, block) || (varies & ~exits_[loop]) == 0) continue;
      exits_[loop] |= varies;
      budget_.spend(updated_at_.size());
      std::ranges::fill(updated_at_, 0);
    }
    const auto [entry, is_new] = labels.try_emplace(to, label);
    if (!is_new && (entry->second == label || (entry->second == to && graph_.leads_to(to, from) &&
                                               !graph_.contains(to, block)))) {
      return;
    }
    if (!is_new) arrivals_[to] |= varies;
    if (!is_new && std::exchange(entry->second, to) == to) return;
    const bool goes_round = graph_.rank[to] <= graph_.rank[from];
    if (to != point && to != block)
      pending.emplace(std::pair(rounds + goes_round, graph_.rank[to]), to);
  };
  // The sides' labels are no block's.
  arrive(block, reconvergence_.staying[block][0], kNone, 0);
  arrive(block, reconvergence_.staying[block][1], kNone - 1, 0);
  while (!pending.empty() && budget_.spend(kStepsPerValue)) {
    const auto [key, at] = *pending.begin();
    pending.erase(pending.begin());
    for (const Id next : reconvergence_.staying[at]) arrive(at, next, labels[at], key.first);
  }
}

}  // namespace gpushim::ptx::divergence
