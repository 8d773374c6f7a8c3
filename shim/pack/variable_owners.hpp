#pragma once

#include <map>

#include "pack/pack_code.hpp"

namespace gpushim::pack {

// Where each of a module's variables has its one instance. Code that is loaded apart gets its own
// copy of each, so a variable stays with the first code that needs it, and other code is refused.
class VariableOwners {
 public:
  // Makes `owner` that of all the variables, or of none. One with no entry is the module's own
  // code.
  std::optional<Error> assign(const std::vector<std::string>& keys, const Replacement& owner);
  // Null if it has none yet.
  const Replacement* find(const std::string& key) const;

 private:
  std::map<std::string, Replacement> owners_;
};

// The start of each refusal that is for a variable's sake.
std::string would_split(const std::string& key);

}  // namespace gpushim::pack
