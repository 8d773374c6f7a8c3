#include "pack/variable_owners.hpp"

namespace gpushim::pack {
namespace {

bool same_place(const Replacement& left, const Replacement& right) {
  if (left.entry == nullptr || right.entry == nullptr) return left.entry == right.entry;
  return left.pack_code == right.pack_code && left.file() == right.file();
}

}  // namespace

std::optional<Error> VariableOwners::assign(const std::vector<std::string>& keys,
                                            const Replacement& owner) {
  for (const std::string& key : keys) {
    const Replacement* earlier = find(key);
    if (earlier == nullptr || same_place(*earlier, owner)) continue;
    return make_error("{}, which came from {}", would_split(key),
                      earlier->entry != nullptr ? earlier->file() : "the module itself");
  }
  for (const std::string& key : keys) owners_.emplace(key, owner);
  return std::nullopt;
}

const Replacement* VariableOwners::find(const std::string& key) const {
  const auto found = owners_.find(key);
  return found != owners_.end() ? &found->second : nullptr;
}

std::string would_split(const std::string& key) {
  return fmt::format("it would split the variable {} from other code that uses it", key);
}

}  // namespace gpushim::pack
