#include "ptx/flow.hpp"

#include <algorithm>
#include <map>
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

std::vector<std::size_t> shortest_loop(const std::vector<Step>& steps, std::size_t start,
                                       std::size_t reach) {
  std::unordered_map<std::size_t, std::size_t> came_from;
  std::vector<std::size_t> queue = {start};
  for (std::size_t i = 0; i < std::min(queue.size(), reach); ++i) {
    for (const std::size_t next : steps[queue[i]].next) {
      if (next == start) {
        std::vector<std::size_t> loop = {queue[i]};
        while (loop.back() != start) loop.push_back(came_from[loop.back()]);
        std::ranges::reverse(loop);
        return loop;
      }
      if (next < steps.size() && came_from.emplace(next, queue[i]).second) queue.push_back(next);
    }
  }
  return {};
}

}  // namespace gpushim::ptx
