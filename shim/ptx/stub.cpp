#include "ptx/stub.hpp"

#include <algorithm>
#include <unordered_set>

#include "ptx/flow.hpp"
#include "ptx/instruction.hpp"
#include "ptx/parts.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

using NameSet = std::unordered_set<std::string_view>;

bool is_printer(std::string_view name) { return one_of(name, "vprintf|__assertfail"); }

bool may_store(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kVariable) return false;
  return symbol.stores || symbol.calls_indirectly || (!symbol.defined && !is_printer(symbol.name));
}

bool branches(const Step& step) {
  const Statement statement = step.statement();
  return !statement.guard.empty() || statement.is("brx");
}

bool prints(const Statement& statement, const NameSet& printers) {
  if (!statement.guard.empty()) return false;
  if (statement.name() != "call") return statement.name() == "trap";
  return std::ranges::any_of(identifiers_in(statement.operands), [&](std::string_view name) {
    return is_printer(name) || printers.contains(name);
  });
}

bool prints_on_every_path(const std::vector<Step>& steps, const NameSet& printers) {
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

std::vector<SymbolId> that_store_nothing(const Module& module, std::span<const SymbolId> kernels) {
  const auto stores = [&](SymbolId id) { return may_store(module.symbols[id]); };
  std::vector<SymbolId> found;
  std::ranges::remove_copy_if(kernels, std::back_inserter(found), stores);
  const std::vector<SymbolId> used = slice(module, found);
  std::vector<SymbolId> storing;
  std::ranges::copy_if(used, std::back_inserter(storing), stores);
  const auto working = dependents(module, used, std::move(storing));
  std::erase_if(found, [&](SymbolId id) { return working.contains(id); });
  return found;
}

}  // namespace

bool is_stub(const Module& module, SymbolId kernel) {
  return !stubs_among(module, {&kernel, 1}).empty();
}

std::vector<SymbolId> stubs_among(const Module& module, std::span<const SymbolId> kernels) {
  std::vector<SymbolId> stubs = that_store_nothing(module, kernels);
  const std::vector<SymbolId> used = slice(module, stubs);
  // Callees are mostly declared before their callers; one that is not counts as silent.
  NameSet printers;
  std::vector<SymbolId> with_branch;
  for (const SymbolId id : used) {
    const std::vector<Step> steps = control_flow(module.symbols[id].body());
    if (std::ranges::any_of(steps, branches)) with_branch.push_back(id);
    if (prints_on_every_path(steps, printers)) printers.insert(module.symbols[id].name);
  }
  const auto branching = dependents(module, used, std::move(with_branch));
  std::erase_if(stubs, [&](SymbolId id) {
    const Symbol& kernel = module.symbols[id];
    return kernel.parameters.empty() || (branching.contains(id) && !printers.contains(kernel.name));
  });
  return stubs;
}

}  // namespace gpushim::ptx
