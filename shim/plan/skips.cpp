#include "plan/skips.hpp"

#include <fnmatch.h>

#include "base/text.hpp"

namespace gpushim::plan {

std::optional<std::string> Skips::forbid(Method method, const std::string& kernel) const {
  if (items == nullptr) return std::nullopt;
  for (const auto& [kind, pattern] : *items) {
    const auto matches = [&pattern = pattern](std::string_view text) {
      return !text.empty() && fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
    };
    const bool named = kind == "method"   ? matches(method)
                       : kind == "kernel" ? matches(kernel) || matches(demangle(kernel))
                                          : matches(file) || matches(file_name(file));
    if (named) return fmt::format("GPUSHIM_SKIP has {}={}", kind, pattern);
  }
  return std::nullopt;
}

}  // namespace gpushim::plan
