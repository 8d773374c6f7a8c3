#include "sass/ir/cleanup.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace gpushim::sass {
namespace {

void remove_edge(Program& program, Id from, Id to) {
  Block& target = program.blocks[to];
  const auto index = std::ranges::find(target.previous, from) - target.previous.begin();
  target.previous.erase(target.previous.begin() + index);
  for (const Id id : target.ops) {
    Op& op = program.ops[id];
    if (op.code == Code::kPhi) op.inputs.erase(op.inputs.begin() + index);
  }
  std::erase(program.blocks[from].next, to);
}

void fold_branches(Program& program) {
  for (Id id = 1; id < program.blocks.size(); ++id) {
    Block& block = program.blocks[id];
    if (block.next.size() != 2) continue;
    const Op& condition = program.ops[program.ops[block.ops.back()].inputs[0]];
    if (condition.code != Code::kConstant) continue;
    block.ops.pop_back();
    remove_edge(program, id, block.next[condition.number != 0 ? 1 : 0]);
  }
}

void remove_unreachable_blocks(Program& program) {
  std::vector<bool> reached(program.blocks.size());
  for (std::vector<Id> pending = {0}; !pending.empty();) {
    const Id block = pending.back();
    pending.pop_back();
    if (reached[block]) continue;
    reached[block] = true;
    std::ranges::copy(program.blocks[block].next, std::back_inserter(pending));
  }
  for (Id block = 0; block < reached.size(); ++block) {
    if (reached[block]) continue;
    program.blocks[block].ops.clear();
    while (!program.blocks[block].next.empty())
      remove_edge(program, block, program.blocks[block].next.back());
  }
}

void remove_trivial_phis(Program& program) {
  std::vector<Id> same(program.ops.size());
  std::iota(same.begin(), same.end(), 0);
  const auto find = [&](Id id) {
    while (same[id] != id) id = same[id] = same[same[id]];
    return id;
  };
  const auto only_value = [&](Id phi) {
    Id value = kNone;
    for (const Id input : program.ops[phi].inputs) {
      const Id found = find(input);
      if (found != phi && found != value && std::exchange(value, found) != kNone) return kNone;
    }
    return value;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (Block& block : program.blocks) {
      changed |= 0 < std::erase_if(block.ops, [&](Id id) {
                   const Id value = program.ops[id].code == Code::kPhi ? only_value(id) : kNone;
                   if (value != kNone) same[id] = value;
                   return value != kNone;
                 });
    }
  }
  for (const Block& block : program.blocks) {
    for (const Id id : block.ops) {
      for (Id& input : program.ops[id].inputs) input = find(input);
    }
  }
}

void merge_straight_blocks(Program& program) {
  for (Id id = 1; id < program.blocks.size(); ++id) {
    Block& block = program.blocks[id];
    while (block.next.size() == 1 && program.blocks[block.next[0]].previous.size() == 1) {
      const Id next = block.next[0];
      Block tail = std::exchange(program.blocks[next], {});
      for (const Id op : tail.ops) program.ops[block.ops.emplace_back(op)].block = id;
      for (const Id after : tail.next)
        std::ranges::replace(program.blocks[after].previous, next, id);
      block.next = std::move(tail.next);
    }
  }
}

// A long loop can end in a branch over a jump to its start. ptxas would take all that comes before
// the branch for the loop's test, and write it twice.
void branch_straight_back(Program& program) {
  for (Id id = 1; id < program.blocks.size(); ++id) {
    Block& jump = program.blocks[id];
    if (!jump.ops.empty() || jump.previous.size() != 1 || jump.next.size() != 1) continue;
    const Id test = jump.previous[0];
    const Id start = jump.next[0];
    std::vector<Id>& ways = program.blocks[test].next;
    if (start > test || std::ranges::count(ways, start) > 0) continue;
    std::ranges::replace(ways, id, start);
    std::ranges::replace(program.blocks[start].previous, id, test);
    jump = {};
  }
}

// A subroutine's registers are whatever it finds free, so what a call needs and gives shows only
// from both sides together.
class Liveness {
 public:
  explicit Liveness(const Program& program)
      : program_(program), live_(program.ops.size()), sides_(program.functions.size()) {
    for (const Block& block : program.blocks) {
      for (const Id id : block.ops) {
        const Op& op = program.ops[id];
        if (op.code == Code::kReturn) sides_[block.function].returns.push_back(id);
        if (op.effect == Effect::kWrite) pending_.push_back(id);
      }
    }
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      if (!live_[id]) visit(id);
    }
  }

  bool is_live(Id id) const { return live_[id]; }
  bool needs_input(const Op& op, std::size_t index) const {
    if (op.code == Code::kCall) return sides_[op.number].arguments.contains(index);
    return op.code != Code::kReturn || sides_[function_of(op)].outputs.contains(index);
  }

 private:
  struct Sides {
    std::vector<Id> calls, returns;
    std::set<std::size_t> arguments, outputs;
  };

  Id function_of(const Op& op) const { return program_.blocks[op.block].function; }

  void need_input(const std::vector<Id>& ops, std::size_t index) {
    for (const Id op : ops) pending_.push_back(program_.ops[op].inputs[index]);
  }

  void visit(Id id) {
    live_[id] = true;
    const Op& op = program_.ops[id];
    if (op.code == Code::kCall) sides_[op.number].calls.push_back(id);
    if (op.code == Code::kArgument) {
      Sides& own = sides_[function_of(op)];
      if (own.arguments.insert(op.number).second) need_input(own.calls, op.number);
    }
    if (op.code == Code::kOutput && program_.ops[op.inputs[0]].code == Code::kCall) {
      Sides& callee = sides_[program_.ops[op.inputs[0]].number];
      if (callee.outputs.insert(op.number).second) need_input(callee.returns, op.number);
    }
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      if (needs_input(op, i)) pending_.push_back(op.inputs[i]);
    }
  }

  const Program& program_;
  std::vector<bool> live_;
  std::vector<Sides> sides_;  // by function
  std::vector<Id> pending_;
};

void remove_dead_ops(Program& program) {
  const Liveness liveness(program);
  const Id undefined = program.ops.size();
  program.ops.push_back({Code::kUndefined, Type::k32});
  std::vector<bool> is_called(program.functions.size());
  for (Block& block : program.blocks) {
    std::erase_if(block.ops, [&](Id id) { return !liveness.is_live(id); });
    for (const Id id : block.ops) {
      Op& op = program.ops[id];
      if (op.code == Code::kCall) is_called[op.number] = true;
      for (std::size_t i = 0; i < op.inputs.size(); ++i) {
        if (!liveness.needs_input(op, i)) op.inputs[i] = undefined;
      }
    }
  }
  for (Id function = 1; function < is_called.size(); ++function) {
    const Id entry = program.functions[function].entry;
    if (!is_called[function] && !program.blocks[entry].previous.empty())
      remove_edge(program, 0, entry);
  }
}

}  // namespace

void clean_up(Program& program) {
  fold_branches(program);
  remove_unreachable_blocks(program);
  remove_trivial_phis(program);
  merge_straight_blocks(program);
  remove_dead_ops(program);
  remove_unreachable_blocks(program);
  branch_straight_back(program);
}

}  // namespace gpushim::sass
