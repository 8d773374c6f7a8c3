#include "plan/skips.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"
#include "image/kernel_names.hpp"

namespace gpushim::plan {
namespace {

// Those that a pack takes, and the function's own name without its namespaces.
std::vector<std::string> names_of_kernel(const std::string& kernel) {
  std::vector<std::string> names = image::aliases_of(kernel);
  names.push_back(names.back().substr(names.back().rfind(':') + 1));
  return names;
}

// /x/libfoo.so.1 is also libfoo.so.1, libfoo.so, libfoo and foo.
std::vector<std::string> names_of_file(const std::string& file) {
  std::vector<std::string> names = {file, std::string(file_name(file))};
  for (std::string name = names.back(); name.find('.') != std::string::npos;) {
    name.erase(name.rfind('.'));
    names.push_back(name);
  }
  if (names.back().starts_with("lib")) names.push_back(names.back().substr(sizeof "lib" - 1));
  return names;
}

// A name as it is printed may have brackets, which a pattern takes otherwise.
bool matches_any(const std::string& pattern, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return !name.empty() && (name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0);
  });
}

// By the folder's path or its name, which is often a package's.
bool is_in_folder(const std::string& file, std::string_view folder) {
  const auto parts = split(folder, '/');
  const auto path = split(file, '/');
  return !std::ranges::search(path, parts).empty();
}

std::optional<std::string> failed_selftest(const Skips& skips, std::string_view family) {
  if (skips.failed == nullptr || std::ranges::count(*skips.failed, family) == 0)
    return std::nullopt;
  return fmt::format(
      "'{}' failed gpushim's selftest on this GPU and driver, and is refused until it passes. To "
      "try again: `gpushim selftest {}`",
      family, family);
}

}  // namespace

std::optional<std::string> Skips::forbid(ptx::Families families) const {
  for (const std::string_view family : ptx::kFamilyNames) {
    if (auto reason = families % 2 == 1 ? failed_selftest(*this, family) : std::nullopt)
      return reason;
    families /= 2;
  }
  return std::nullopt;
}

std::optional<std::string> Skips::forbid(Method method, const std::string& kernel) const {
  if (auto reason = failed_selftest(*this, method)) return reason;
  if (items == nullptr) return std::nullopt;
  for (const auto& [kind, pattern] : *items) {
    const bool named = kind == "method"   ? matches_any(pattern, {std::string(method)})
                       : kind == "kernel" ? matches_any(pattern, names_of_kernel(kernel))
                                          : matches_any(pattern, names_of_file(file)) ||
                                                is_in_folder(file, pattern);
    if (named) return fmt::format("GPUSHIM_SKIP has {}={}", kind, pattern);
  }
  return std::nullopt;
}

}  // namespace gpushim::plan
