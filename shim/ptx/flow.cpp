#include "ptx/flow.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

// Inline assembly repeats its labels, each time in a scope of its own.
class Labels {
 public:
  void open() {
    parents_.push_back(scope_);
    scope_ = parents_.size() - 1;
  }
  void close() { scope_ = parents_[scope_]; }
  std::size_t scope() const { return scope_; }
  void define(std::string_view name, std::size_t step) { steps_[{scope_, name}] = step; }

  // The step that `name` stands for in `scope`, or `otherwise`.
  std::size_t find(std::string_view name, std::size_t scope, std::size_t otherwise) const {
    for (; scope != 0; scope = parents_[scope]) {
      if (const auto found = steps_.find({scope, name}); found != steps_.end())
        return found->second;
    }
    return otherwise;
  }

 private:
  std::vector<std::size_t> parents_ = {0};
  std::size_t scope_ = 0;
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> steps_;
};

// The steps from `from` up to but without `to`.
std::optional<std::vector<std::size_t>> shortest_way(const std::vector<Step>& steps,
                                                     std::size_t from, std::size_t to,
                                                     std::size_t reach) {
  std::unordered_map<std::size_t, std::size_t> came_from = {{from, from}};
  std::vector<std::size_t> queue = {from};
  for (std::size_t i = 0; i < std::min(queue.size(), reach); ++i) {
    if (queue[i] == to) {
      std::vector<std::size_t> way;
      for (std::size_t at = to; at != from;) way.push_back(at = came_from[at]);
      std::ranges::reverse(way);
      return way;
    }
    if (queue[i] == steps.size()) continue;
    for (const std::size_t next : steps[queue[i]].next) {
      if (came_from.emplace(next, queue[i]).second) queue.push_back(next);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Step> control_flow(std::string_view body) {
  using Kind = Statement::Kind;
  std::vector<Step> steps;
  std::vector<std::size_t> scopes;
  Labels labels;
  Scanner scanner(body);
  for (Statement statement; (statement = next_statement(scanner)).kind != Kind::kEnd;) {
    if (statement.kind == Kind::kOpen) labels.open();
    if (statement.kind == Kind::kClose) labels.close();
    if (statement.kind == Kind::kLabel) labels.define(statement.opcode, steps.size());
    // A branch table is a step that leads to each of its labels.
    if (statement.kind == Kind::kInstruction || statement.opcode == ".branchtargets") {
      steps.push_back({statement});
      scopes.push_back(labels.scope());
    }
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Statement& statement = steps[i].statement;
    const std::string_view name = statement.name();
    const bool jumps = one_of(name, "bra|brx|.branchtargets");
    const bool leaves = one_of(name, "ret|exit");
    if (jumps) {
      const auto targets = identifiers_in(statement.operands);
      const std::size_t first = name == "brx" && targets.size() > 1 ? 1 : 0;
      for (std::size_t t = first; t < targets.size(); ++t) {
        steps[i].next.push_back(labels.find(targets[t], scopes[i], steps.size()));
      }
    }
    if (leaves) steps[i].next.push_back(steps.size());
    if (!statement.guard.empty() || !(jumps || leaves || name == "trap")) {
      std::size_t after = i + 1;
      while (after < steps.size() && steps[after].statement.kind == Kind::kDirective) ++after;
      steps[i].next.push_back(after);
    }
  }
  return steps;
}

std::vector<std::vector<std::size_t>> loops_through(const std::vector<Step>& steps,
                                                    std::size_t start, std::size_t reach) {
  std::vector<std::size_t> stem = {start};
  while (stem.size() < reach && steps[stem.back()].next.size() == 1) {
    const std::size_t next = steps[stem.back()].next[0];
    if (next == start || next == steps.size()) break;
    stem.push_back(next);
  }
  constexpr std::size_t kSides = 2;
  const std::vector<std::size_t>& sides = steps[stem.back()].next;
  std::vector<std::vector<std::size_t>> loops;
  for (std::size_t side = 0; side < std::min(sides.size(), kSides); ++side) {
    if (const auto rest = shortest_way(steps, sides[side], start, reach)) {
      loops.push_back(stem);
      loops.back().insert(loops.back().end(), rest->begin(), rest->end());
    }
  }
  return loops;
}

}  // namespace gpushim::ptx
