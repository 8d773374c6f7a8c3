#include "ptx/lower/matrix/survey.hpp"

#include <algorithm>
#include <cstring>

#include "ptx/instruction.hpp"

namespace gpushim::ptx::matrix {
namespace {

constexpr Needs kEveryWmma = {80, {7, 1}};

Needs needs_of(const Instruction& in) {
  constexpr std::pair<std::string_view, Needs> kFeatures[] = {
      {"and", kEveryWmma},
      {"bf16|tf32|f64|m16n16k8", {80, {7, 0}}},
      {"m8n8k32|m8n8k128", {75, {6, 3}}},
      {"s8|u8|s32", {72, {6, 3}}},
  };
  for (const auto& [modifiers, needs] : kFeatures) {
    if (in.has(modifiers)) return needs;
  }
  return {70, {6, 1}};
}

struct Findings {
  bool lacks_a_wmma = false;
  bool has_f16_sums = false;
  bool has_f32_sums = false;
};

// Returns about how many mma the body comes to.
int survey_body(std::string_view body, const Dialect& dialect, Findings& found) {
  // Most bodies have none, and this is many times faster than reading their statements.
  if (body.empty() || memmem(body.data(), body.size(), "mma", 3) == nullptr) return 0;
  int products = 0;
  Scanner scanner(body);
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.kind != Statement::Kind::kInstruction) continue;
    if (s.name() == "mma") ++products;
    if (s.name() != "wmma") continue;
    const Instruction in = Instruction::parse({.opcode = s.opcode});
    if (in.has("mma")) products += 2;
    found.lacks_a_wmma |= !dialect.has(needs_of(in));
    found.has_f16_sums |= in.has("f16") && !in.has("a|b");
    found.has_f32_sums |= in.has("f32");
  }
  return products;
}

}  // namespace

void survey(const Module& module, std::span<const SymbolId> symbols, Dialect& dialect) {
  if (dialect.has(kEveryWmma)) return;
  Findings found;
  for (const SymbolId id : symbols) {
    for (const Item& item : module.symbols[id].items) {
      dialect.most_products =
          std::max(dialect.most_products, survey_body(item.body, dialect, found));
    }
  }
  // From sm_75 f16 and f32 accumulators have one layout, and programs convert between them element
  // by element. On Volta they differ.
  const bool may_convert = found.has_f16_sums && found.has_f32_sums &&
                           module.header.target.sm >= 75 && dialect.arch.sm < 75;
  // An accumulator does not say which product it is for, and the GPU's layout of it is not
  // documented, so either every wmma is replaced or none is.
  dialect.own_wmma = !found.lacks_a_wmma && !may_convert;
}

}  // namespace gpushim::ptx::matrix
