#include "ptx/lower/matrix/survey.hpp"

#include <algorithm>
#include <cstring>

#include "ptx/instruction.hpp"

namespace gpushim::ptx::matrix {
namespace {

// Returns about how many mma the body comes to.
int survey_body(std::string_view body, int per_wmma) {
  // Most bodies have none, and this is many times faster than reading their statements.
  if (body.empty() || memmem(body.data(), body.size(), "mma", 3) == nullptr) return 0;
  int products = 0;
  Scanner scanner(body);
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.kind != Statement::Kind::kInstruction) continue;
    if (s.name() == "mma") ++products;
    if (s.name() == "wmma" && s.opcode.find(".mma") != std::string_view::npos) products += per_wmma;
  }
  return products;
}

}  // namespace

void survey(const Module& module, std::span<const SymbolId> symbols, Dialect& dialect) {
  if (dialect.has({80, {7, 1}})) return;
  const int per_wmma = dialect.layout_sm() < 75 ? 4 : 2;
  for (const SymbolId id : symbols) {
    for (const Item& item : module.symbols[id].items) {
      dialect.most_products = std::max(dialect.most_products, survey_body(item.body, per_wmma));
    }
  }
}

}  // namespace gpushim::ptx::matrix
