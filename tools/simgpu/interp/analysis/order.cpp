#include "interp/analysis/order.hpp"

#include <algorithm>

namespace simgpu::interp {
namespace {

using Nodes = std::vector<u32>;

class Ranker {
 public:
  Ranker(std::vector<Instruction>& instructions, const FlowGraph& graph)
      : instructions_(instructions),
        graph_(graph),
        number_(instructions.size()),
        low_(instructions.size()) {}

  // Ranks the unnumbered instructions that `roots` lead to.
  void rank(const Nodes& roots) {
    std::vector<Nodes> components;
    for (const u32 root : roots) {
      if (number_[root] == kUnvisited) find_components(root, components);
    }
    std::ranges::reverse(components);
    for (const Nodes& component : components) {
      Instruction& head = instructions_[component.front()];
      head.rank = next_rank_++;
      if (component.size() > 1) {
        // Without its head, a loop falls apart into its body and inner loops.
        const Nodes body(component.begin() + 1, component.end());
        for (const u32 node : body) number_[node] = kUnvisited;
        rank(body);
      }
      head.rank_on_repeat = next_rank_++;
    }
  }

 private:
  static constexpr u32 kUnvisited = 0;
  static constexpr u32 kDone = ~u32{0};

  // Tarjan's algorithm, with its own stack because paths are as long as functions.
  void find_components(u32 root, std::vector<Nodes>& components) {
    struct Visit {
      u32 node;
      std::size_t open_before;
      std::size_t edge = 0;
    };
    std::vector<Visit> path;
    Nodes open;
    const auto enter = [&](u32 node) {
      path.push_back({node, open.size()});
      open.push_back(node);
      number_[node] = low_[node] = open.size();
    };
    enter(root);
    while (!path.empty()) {
      const Visit visit = path.back();
      if (visit.edge < graph_[visit.node].size()) {
        const u32 next = graph_[visit.node][path.back().edge++];
        if (number_[next] == kUnvisited) {
          enter(next);
        } else {
          low_[visit.node] = std::min(low_[visit.node], number_[next]);
        }
        continue;
      }
      path.pop_back();
      if (low_[visit.node] < number_[visit.node]) {
        low_[path.back().node] = std::min(low_[path.back().node], low_[visit.node]);
        continue;
      }
      components.emplace_back(open.begin() + visit.open_before, open.end());
      open.resize(visit.open_before);
      for (const u32 node : components.back()) number_[node] = kDone;
    }
  }

  std::vector<Instruction>& instructions_;
  const FlowGraph& graph_;
  Nodes number_;
  Nodes low_;
  u32 next_rank_ = 0;
};

}  // namespace

void rank_instructions(std::vector<Instruction>& instructions, const FlowGraph& graph) {
  Ranker(instructions, graph).rank({0});
}

}  // namespace simgpu::interp
