#include "ptx/spill/layout.hpp"

#include <algorithm>

namespace gpushim::ptx {
namespace {

// Sums of sizes stop here, far above any GPU's and far from overflow.
constexpr std::uint64_t kBeyondAnyGpu = std::uint64_t{1} << 48;

std::uint64_t aligned_to(std::uint64_t offset, std::uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

// Moves past an initial value. False if no other declarator follows.
bool skip_to_next_declarator(Scanner& scanner) {
  int depth = 0;
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (token == "," && depth == 0) return true;
    depth += (token == "{") - (token == "}");
  }
  return false;
}

std::vector<DeclaredVariable> shared_variables_of(const Symbol& symbol) {
  std::vector<DeclaredVariable> found;
  const auto add = [&](std::string_view statement) {
    std::ranges::copy(variables_in(statement), std::back_inserter(found));
  };
  if (symbol.space == "shared") {
    for (const Item& item : symbol.items) add(item.head);
  }
  Scanner body(symbol.body());
  for (Statement statement; (statement = next_statement(body)).kind != Statement::Kind::kEnd;) {
    if (statement.kind == Statement::Kind::kDirective && !statement.is(".reg")) add(statement.text);
  }
  std::erase_if(found, [](const auto& one) { return one.qualifiers.space != "shared"; });
  return found;
}

}  // namespace

std::uint64_t DeclaredVariable::alignment() const {
  return std::max(
      {qualifiers.alignment, size_of_type(qualifiers.type) * qualifiers.vector, std::uint64_t{1}});
}

std::vector<DeclaredVariable> variables_in(std::string_view statement) {
  Scanner scanner(statement);
  const auto qualifiers = read_qualifiers(scanner);
  if (!qualifiers || qualifiers->space.empty()) return {};
  std::vector<DeclaredVariable> found;
  do {
    const auto declarator = read_declarator(scanner);
    if (!declarator) break;
    found.push_back({*qualifiers, declarator->name,
                     size_of_type(qualifiers->type) * qualifiers->vector * declarator->elements});
  } while (skip_to_next_declarator(scanner));
  return found;
}

SharedLayout lay_out_shared(const Module& module, std::span<const SymbolId> symbols) {
  // Lifted code finds its dynamic memory at such a boundary after the static.
  std::uint64_t dynamic_alignment = 16;
  std::vector<const char*> dynamic;
  SharedLayout layout;
  for (const SymbolId id : symbols) {
    for (const DeclaredVariable& variable : shared_variables_of(module.symbols[id])) {
      layout.alignment = std::max(layout.alignment, variable.alignment());
      if (variable.size == 0) {
        dynamic.push_back(variable.name.data());
        dynamic_alignment = std::max(dynamic_alignment, variable.alignment());
        continue;
      }
      const std::uint64_t offset = aligned_to(layout.static_bytes, variable.alignment());
      layout.offsets[variable.name.data()] = offset;
      layout.static_bytes = std::min(offset + variable.size, kBeyondAnyGpu);
    }
  }
  layout.dynamic_offset = aligned_to(layout.static_bytes, dynamic_alignment);
  for (const char* name : dynamic) layout.offsets[name] = layout.dynamic_offset;
  return layout;
}

}  // namespace gpushim::ptx
