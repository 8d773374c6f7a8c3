#include "trace/skips.hpp"

#include <fnmatch.h>

#include "trace/settings.hpp"

namespace gpushim::trace {

std::optional<std::string> turned_off(plan::Method method, const std::string& kernel,
                                      std::string_view file) {
  for (const auto& [kind, pattern] : settings().skips) {
    const auto matches = [&pattern = pattern](std::string_view text) {
      return !text.empty() && fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
    };
    const bool named = kind == "method"   ? matches(method)
                       : kind == "kernel" ? matches(kernel) || matches(demangle(kernel))
                                          : matches(file) || matches(file_name(file));
    if (named) return cat("GPUSHIM_SKIP has ", kind, '=', pattern);
  }
  return std::nullopt;
}

}  // namespace gpushim::trace
