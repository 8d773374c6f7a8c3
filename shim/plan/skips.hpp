#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/names.hpp"
#include "ptx/families.hpp"

namespace gpushim::plan {

// One item of GPUSHIM_SKIP.
struct Skip {
  std::string kind;  // "method", "kernel" or "library"
  std::string pattern;
};

// The repairs that the user or a failed selftest has turned off, as they bear on one file.
struct Skips {
  const std::vector<Skip>* items = nullptr;
  std::string file;
  const std::vector<std::string>* failed = nullptr;  // methods and families

  // The reason to give if this repair is off. `kernel` is the mangled name, or empty.
  std::optional<std::string> forbid(Method method, const std::string& kernel = {}) const;
  std::optional<std::string> forbid(ptx::Families families) const;
};

}  // namespace gpushim::plan
