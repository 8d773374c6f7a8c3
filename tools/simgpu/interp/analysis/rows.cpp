#include "interp/analysis/rows.hpp"

#include <algorithm>
#include <queue>

namespace simgpu::interp {
namespace {

// A run of instructions that is entered only at its first, and left only at its last.
struct BasicBlock {
  u32 first;
  u32 last;
  std::vector<u32> predecessors;
  // The last slot for which each was found to be so.
  u32 overwrites = 0;
  u32 live_on_entry = 0;
};

// The part of the text outside which a slot's value does not matter.
struct Lifetime {
  u32 first;
  u32 last;
  u32 slot;
};

class Liveness {
 public:
  explicit Liveness(const std::vector<Instruction>& code) : code_(code), block_of_(code.size()) {
    std::vector<bool> starts(code.size() + 1);
    starts[0] = true;
    for (u32 at = 0; at < code.size(); ++at) {
      for (const u32 target : code[at].targets) starts[target] = true;
      if (!code[at].falls_through) starts[at + 1] = true;
    }
    for (u32 at = 0; at < code.size(); ++at) {
      if (starts[at]) blocks_.push_back({at, at});
      blocks_.back().last = at;
      block_of_[at] = blocks_.size() - 1;
    }
    for (u32 block = 0; block < blocks_.size(); ++block) {
      for (const u32 next : successors(code, blocks_[block].last))
        blocks_[block_of_[next]].predecessors.push_back(block);
    }
  }

  // Nothing if the slot is live when the function is entered. `uses` are in the order of the text,
  // with an instruction's reads before its writes.
  std::optional<Lifetime> lifetime(std::span<const Use> uses) {
    const u32 slot = uses.front().slot;
    Lifetime result{uses.front().instruction, uses.back().instruction, slot};
    std::vector<u32> pending;
    const auto reach = [&](u32 block) {
      if (blocks_[block].overwrites == slot || blocks_[block].live_on_entry == slot) return;
      blocks_[block].live_on_entry = slot;
      pending.push_back(block);
    };
    for (const Use& use : uses) {
      if (!use.written) {
        reach(block_of_[use.instruction]);
      } else if (!code_[use.instruction].guard) {
        blocks_[block_of_[use.instruction]].overwrites = slot;
      }
    }
    while (!pending.empty()) {
      const BasicBlock& block = blocks_[pending.back()];
      pending.pop_back();
      if (block.first == 0) return std::nullopt;
      result.first = std::min(result.first, block.first);
      for (const u32 before : block.predecessors) {
        result.last = std::max(result.last, blocks_[before].last);
        reach(before);
      }
    }
    return result;
  }

 private:
  const std::vector<Instruction>& code_;
  std::vector<BasicBlock> blocks_;
  std::vector<u32> block_of_;
};

std::vector<Lifetime> find_lifetimes(const Code& code, std::vector<Use> uses) {
  // `ret` reads the results without naming them.
  std::erase_if(uses, [&](const Use& use) {
    return std::ranges::any_of(code.results, [&](const Place& result) {
      return result.in_register && use.slot - result.in_register->slot < (result.bytes + 7) / 8;
    });
  });
  std::ranges::sort(
      uses, {}, [](const Use& use) { return std::tuple(use.slot, use.instruction, use.written); });
  Liveness liveness(code.instructions);
  std::vector<Lifetime> lifetimes;
  for (auto first = uses.begin(); first != uses.end();) {
    const auto end = std::ranges::upper_bound(first, uses.end(), first->slot, {}, &Use::slot);
    if (const auto lifetime = liveness.lifetime({first, end})) lifetimes.push_back(*lifetime);
    first = end;
  }
  return lifetimes;
}

}  // namespace

void assign_rows(Code& code) {
  std::vector<Lifetime> lifetimes = find_lifetimes(code, std::move(code.uses));
  code.rows.assign(code.slots, 1);
  for (const Lifetime& lifetime : lifetimes) code.rows[lifetime.slot] = 0;
  for (u32& row : code.rows) row = row != 0 ? code.poisoned_rows++ : 0;
  code.row_count = code.poisoned_rows;

  std::ranges::sort(lifetimes, {}, &Lifetime::first);
  using Holder = std::pair<u32, u32>;  // the last instruction that needs a row, and the row
  std::priority_queue<Holder, std::vector<Holder>, std::greater<>> held;
  std::vector<u32> free_rows;
  for (const Lifetime& lifetime : lifetimes) {
    for (; !held.empty() && held.top().first < lifetime.first; held.pop())
      free_rows.push_back(held.top().second);
    if (free_rows.empty()) free_rows.push_back(code.row_count++);
    code.rows[lifetime.slot] = free_rows.back();
    held.emplace(lifetime.last, free_rows.back());
    free_rows.pop_back();
  }
}

}  // namespace simgpu::interp
