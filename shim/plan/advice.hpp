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

// Whether a build for this GPU and driver is known. `sm` is 0 if the GPU is not known. Some
// projects are known by `file` alone.
bool has_build(std::string_view file, const std::optional<Package>& package, int sm,
               Version driver);
// The oldest driver that any known build for this GPU runs on.
std::optional<Version> first_driver_with_build(std::string_view file,
                                               const std::optional<Package>& package, int sm);

// Names the package and the command that installs that build, which stands between backticks.
// Without a command, `otherwise` says what to do.
std::string install_advice(std::string_view file, const std::optional<Package>& package, int sm,
                           Version driver, std::string_view otherwise);

}  // namespace gpushim::plan
