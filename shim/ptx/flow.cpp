#include "ptx/flow.hpp"

#include <algorithm>
#include <map>

#include "ptx/instruction.hpp"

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

struct Builder {
  struct Jump {
    std::size_t step;
    std::string_view label;  // none for the function's end
    std::size_t scope;
  };

  std::vector<Step> steps;
  std::vector<Jump> jumps;
  Labels labels;

  void link(std::size_t from, std::size_t to) { steps[from].successors[steps[from].count++] = to; }

  void add_instruction(const Statement& statement) {
    const std::size_t at = steps.size();
    steps.push_back({statement.text});
    const bool leaves = statement.is_any("bra", "brx", "ret", "exit");
    if (leaves) {
      const auto names = identifiers_in(statement.operands);
      jumps.push_back({at, names.empty() ? "" : names.back(), labels.scope()});
    }
    if (!statement.guard.empty() || !(leaves || statement.is("trap"))) link(at, at + 1);
  }

  // A chain of steps, each of which leads to one label and to the next step. What precedes the
  // table in the text falls through past it.
  void add_table(const std::vector<std::string_view>& targets) {
    const std::size_t first = steps.size();
    if (first > 0 && steps.back().count > 0) steps.back().successors[0] += targets.size();
    for (const std::string_view target : targets) {
      if (steps.size() > first) link(steps.size() - 1, steps.size());
      jumps.push_back({steps.size(), target, labels.scope()});
      steps.emplace_back();
    }
  }
};

}  // namespace

Statement Step::statement() const {
  Scanner scanner(text);
  return next_statement(scanner);
}

std::vector<Step> control_flow(std::string_view body) {
  using Kind = Statement::Kind;
  Builder builder;
  builder.steps.reserve(std::ranges::count(body, ';'));
  Scanner scanner(body);
  for (Statement statement; (statement = next_statement(scanner)).kind != Kind::kEnd;) {
    if (statement.kind == Kind::kOpen) builder.labels.open();
    if (statement.kind == Kind::kClose) builder.labels.close();
    if (statement.kind == Kind::kLabel)
      builder.labels.define(statement.opcode, builder.steps.size());
    if (statement.kind == Kind::kInstruction) builder.add_instruction(statement);
    if (statement.opcode == ".branchtargets") builder.add_table(identifiers_in(statement.operands));
  }
  for (const auto& [step, label, scope] : builder.jumps) {
    builder.link(step, builder.labels.find(label, scope, builder.steps.size()));
  }
  return std::move(builder.steps);
}

}  // namespace gpushim::ptx
