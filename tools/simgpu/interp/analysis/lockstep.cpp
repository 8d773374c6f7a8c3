#include "interp/analysis/lockstep.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "interp/analysis/order.hpp"

namespace simgpu::interp {
namespace {

// Its head, and then its other instructions by rank.
using Loop = std::span<const u32>;

// The shape of a function whose instructions have been ranked.
class Structure {
 public:
  explicit Structure(const std::vector<Instruction>& code)
      : code_(code), graph_(flow_graph(code)), entries_(code.size()) {
    for (u32 node = 0; node < code.size(); ++node) {
      if (code[node].rank_on_repeat != 0) by_rank_.push_back(node);  // it can be reached
    }
    std::ranges::sort(by_rank_, {}, [&](u32 node) { return rank(node); });
    for (auto head = by_rank_.begin(); head != by_rank_.end(); ++head) {
      for (const u32 next : graph_[*head]) entries_[next] += rank(next) > rank(*head);
      const auto end = std::partition_point(
          head, by_rank_.end(), [&](u32 node) { return rank(node) < code[*head].rank_on_repeat; });
      if (end - head > 1) loops_.emplace_back(head, end);
    }
  }

  // The flow graph, with the side that should run first as each branch's last successor, and with
  // an edge from the end of each break's own code that makes it part of its loop.
  FlowGraph lockstep_graph() const {
    FlowGraph result = graph_;
    const std::vector<u32> wait = first_waits();
    for (std::vector<u32>& sides : result)
      std::ranges::stable_sort(sides, std::greater(), [&](u32 side) { return wait[side]; });
    for (const Loop loop : loops_) {
      if (polls(loop)) continue;  // lanes that have left it must not release those that wait
      for (const u32 end : ends_of_breaks(loop)) result[end].push_back(loop.front());
    }
    return result;
  }

  // The branches back to a loop's head that every lane in the loop must pass to go on.
  std::vector<u32> inner_latches() const {
    std::vector<u32> result;
    for (const Loop loop : loops_) {
      u32 furthest = 0;  // that an earlier instruction leads to
      for (const u32 node : loop) {
        const bool is_latch = furthest <= rank(node) && graph_[node].size() == 2 &&
                              code_[node].rank_on_repeat == rank(node) + 1;
        for (const u32 next : graph_[node]) {
          if (next != loop.front()) {
            furthest = std::max(furthest, rank(next));
          } else if (is_latch) {
            result.push_back(node);
          } else {
            furthest = code_[next].rank_on_repeat;
          }
        }
      }
    }
    return result;
  }

 private:
  // The instructions that only one exit of a loop leads to.
  struct Tail {
    std::vector<u32> ends;
    std::set<u32> joins;  // where it meets other paths, short of leaving the function
  };

  u32 rank(u32 node) const { return code_[node].rank; }
  bool within(Loop loop, u32 node) const {
    return rank(node) >= rank(loop.front()) && rank(node) <= rank(loop.back());
  }
  bool polls(Loop loop) const {
    return std::ranges::any_of(loop, [&](u32 node) { return code_[node].polls; });
  }

  // For each instruction, the lowest rank of a polling loop or a call that lies ahead of it.
  std::vector<u32> first_waits() const {
    std::vector<u32> wait(code_.size(), ~u32{0});
    for (const Loop loop : loops_) {
      if (polls(loop)) wait[loop.front()] = rank(loop.front());
    }
    for (auto node = by_rank_.rbegin(); node != by_rank_.rend(); ++node) {
      if (code_[*node].calls) wait[*node] = rank(*node);
      for (const u32 next : graph_[*node]) {
        if (rank(next) > rank(*node)) wait[*node] = std::min(wait[*node], wait[next]);
      }
    }
    return wait;
  }

  // `edges` is how many of the loop's branches lead to `exit`.
  Tail tail_from(u32 exit, unsigned edges) const {
    Tail tail;
    std::map<u32, unsigned> arrivals{{exit, edges}};
    std::vector<u32> own;
    if (edges == entries_[exit]) own.push_back(exit);
    for (std::size_t i = 0; i < own.size(); ++i) {
      for (const u32 next : graph_[own[i]]) {
        if (rank(next) > rank(own[i]) && ++arrivals[next] == entries_[next]) own.push_back(next);
      }
    }
    for (const auto& [node, count] : arrivals) {
      if (count < entries_[node] && !graph_[node].empty()) tail.joins.insert(node);
    }
    std::ranges::copy_if(own, std::back_inserter(tail.ends), [&](u32 node) {
      return std::ranges::any_of(graph_[node], [&](u32 next) { return tail.joins.contains(next); });
    });
    return tail;
  }

  // Whether lanes that stay in the loop at this branch go round without another.
  bool is_last_test(Loop loop, u32 branch) const {
    return std::ranges::any_of(graph_[branch], [&](u32 next) {
      while (within(loop, next) && next != loop.front() && graph_[next].size() == 1)
        next = graph_[next].front();
      return next == loop.front();
    });
  }

  // Lanes wait for each other where a loop's last test leads, and where its exits join. A break is
  // any other exit that joins another.
  std::vector<u32> ends_of_breaks(Loop loop) const {
    std::map<u32, unsigned> exits;
    std::set<u32> awaited;
    for (const u32 node : loop) {
      for (const u32 next : graph_[node]) {
        if (rank(next) <= rank(loop.back())) continue;
        ++exits[next];
        if (is_last_test(loop, node)) awaited.insert(next);
      }
    }
    if (exits.size() == 1 || exits.size() == awaited.size()) return {};
    std::map<u32, Tail> tails;
    std::map<u32, unsigned> joining;
    for (const auto& [exit, edges] : exits) {
      tails[exit] = tail_from(exit, edges);
      for (const u32 join : tails[exit].joins) ++joining[join];
    }
    std::vector<u32> result;
    for (const auto& [exit, tail] : tails) {
      const bool joins = std::ranges::any_of(tail.joins, [&](u32 at) { return joining[at] > 1; });
      if (joins && !awaited.contains(exit))
        std::ranges::copy(tail.ends, std::back_inserter(result));
    }
    return result;
  }

  const std::vector<Instruction>& code_;
  FlowGraph graph_;
  std::vector<unsigned> entries_;  // edges into each instruction, other than those that close loops
  std::vector<u32> by_rank_;
  std::vector<Loop> loops_;
};

}  // namespace

void rank_for_lockstep(std::vector<Instruction>& instructions) {
  rank_instructions(instructions, flow_graph(instructions));
  rank_instructions(instructions, Structure(instructions).lockstep_graph());
  for (const u32 latch : Structure(instructions).inner_latches())
    instructions[latch].closes_inner_loop = true;
}

}  // namespace simgpu::interp
