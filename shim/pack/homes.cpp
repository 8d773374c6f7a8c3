#include "pack/homes.hpp"

namespace gpushim::pack {
namespace {

bool same_place(const Replacement& left, const Replacement& right) {
  if (left.entry == nullptr || right.entry == nullptr) return left.entry == right.entry;
  return left.piece == right.piece && left.file() == right.file();
}

}  // namespace

std::optional<Error> Homes::settle(const std::vector<std::string>& keys, const Replacement& home) {
  for (const std::string& key : keys) {
    const Replacement* earlier = find(key);
    if (earlier == nullptr || same_place(*earlier, home)) continue;
    return Error{cat(would_split(key), ", which came from ",
                     earlier->entry != nullptr ? earlier->file() : "the module itself")};
  }
  for (const std::string& key : keys) homes_.emplace(key, home);
  return std::nullopt;
}

const Replacement* Homes::find(const std::string& key) const {
  const auto found = homes_.find(key);
  return found != homes_.end() ? &found->second : nullptr;
}

std::string would_split(const std::string& key) {
  return cat("it would split the variable ", key, " from other code that uses it");
}

}  // namespace gpushim::pack
