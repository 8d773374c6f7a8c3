#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/version.hpp"

// Which build of a project to install in place of one that does not fit.
namespace gpushim::plan {

struct Package {
  std::string name;  // in lower case, and with hyphens for pip
  std::string version;
  std::string_view manager;  // "pip" or "conda"

  // "torch 2.10.0 (pip)".
  std::string text() const;
};

// The command that installs a build for this GPU and driver, if one is known. `sm` is 0 if the GPU
// is not known. Some projects are known by `file` alone.
std::optional<std::string> install_command(std::string_view file,
                                           const std::optional<Package>& package, int sm,
                                           Version driver);

// Names the package and that command, which stands between backticks. Without a command,
// `otherwise` says what to do.
std::string install_advice(std::string_view file, const std::optional<Package>& package, int sm,
                           Version driver, std::string_view otherwise);

}  // namespace gpushim::plan
