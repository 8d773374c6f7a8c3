#include "ptx/stub.hpp"

#include <algorithm>
#include <unordered_set>

#include "ptx/flow.hpp"
#include "ptx/instruction.hpp"
#include "ptx/parts.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

using Names = std::unordered_set<std::string_view>;

bool is_printer(std::string_view name) { return one_of(name, "vprintf|__assertfail"); }

bool may_store(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kVariable) return false;
  return symbol.stores || symbol.calls_indirectly || (!symbol.defined && !is_printer(symbol.name));
}

bool branches(const Step& step) {
  const Statement statement = step.statement();
  return !statement.guard.empty() || statement.is("brx");
}

bool prints(const Statement& statement, const Names& printers) {
  if (!statement.guard.empty()) return false;
  if (statement.name() != "call") return statement.name() == "trap";
  return std::ranges::any_of(identifiers_in(statement.operands), [&](std::string_view name) {
    return is_printer(name) || printers.contains(name);
  });
}

bool prints_on_every_path(const std::vector<Step>& steps, const Names& printers) {
  std::vector<bool> seen(steps.size() + 1);
  std::vector<std::size_t> pending = {0};
  bool printed = false;
  while (!pending.empty()) {
    const std::size_t at = pending.back();
    pending.pop_back();
    if (at == steps.size()) return false;
    if (seen[at]) continue;
    seen[at] = true;
    if (prints(steps[at].statement(), printers)) {
      printed = true;
    } else {
      pending.insert(pending.end(), steps[at].next().begin(), steps[at].next().end());
    }
  }
  return printed;
}

}  // namespace

bool is_stub(const Module& module, SymbolId kernel) {
  const Symbol& entry = module.symbols[kernel];
  if (entry.parameters.empty() || may_store(entry)) return false;
  const std::vector<SymbolId> used = slice(module, {&kernel, 1});
  if (std::ranges::any_of(used, [&](SymbolId id) { return may_store(module.symbols[id]); })) {
    return false;
  }
  // Callees are mostly declared before their callers; one that is not counts as silent.
  Names printers;
  bool any_branch = false;
  for (const SymbolId id : used) {
    const std::vector<Step> steps = control_flow(module.symbols[id].body());
    any_branch |= std::ranges::any_of(steps, branches);
    if (prints_on_every_path(steps, printers)) printers.insert(module.symbols[id].name);
  }
  return !any_branch || printers.contains(entry.name);
}

}  // namespace gpushim::ptx
