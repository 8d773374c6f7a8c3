#include "ptx/lower/registers.hpp"

#include "ptx/declaration.hpp"

namespace gpushim::ptx {

void Registers::close_scope() {
  if (scopes_.empty()) return;
  for (; undo_.size() > scopes_.back(); undo_.pop_back()) {
    const Change& change = undo_.back();
    if (change.before) {
      (*change.table)[change.name] = *change.before;
    } else {
      change.table->erase(change.name);
    }
  }
  scopes_.pop_back();
}

void Registers::declare(Scanner& scanner) {
  const auto qualifiers = read_qualifiers(scanner);
  if (!qualifiers) return;
  const int bits = qualifiers->type == "pred" ? 1 : 8 * size_of_type(qualifiers->type);
  // Where a rule looks into a .b128, it has been declared anew as a vector.
  const RegisterType type =
      bits == 128 ? RegisterType{64, 2} : RegisterType{bits, static_cast<int>(qualifiers->vector)};
  do {
    const auto declarator = read_declarator(scanner);
    if (!declarator) return;
    Table& table = declarator->numbered ? numbered_ : plain_;
    const auto [entry, is_new] = table.try_emplace(declarator->name);
    undo_.push_back({&table, entry->first, is_new ? std::nullopt : std::optional(entry->second)});
    entry->second = {type, undo_.size()};
  } while (scanner.take(",") && scanner.peek_char() != '.');
}

RegisterType Registers::type_of(std::string_view name) const {
  const std::string_view whole = name.substr(0, name.find('.'));
  Entry best;
  if (const auto found = plain_.find(whole); found != plain_.end()) best = found->second;
  const std::string_view stem = whole.substr(0, whole.find_last_not_of("0123456789") + 1);
  if (const auto found = numbered_.find(stem);
      stem != whole && found != numbered_.end() && found->second.order > best.order) {
    best = found->second;
  }
  if (whole != name) best.type.vector = 1;  // one element, as in "v.x"
  return best.type;
}

}  // namespace gpushim::ptx
