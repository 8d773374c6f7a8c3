#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"
#include "real/driver.hpp"

// What `gpushim selftest` remembers. It is no entry of the cache, which may be cleared or off.
namespace gpushim::cache {

// Set in the selftest's own processes, which must try again what has failed.
inline constexpr const char* kSelftestVariable = "GPUSHIM_SELFTEST";

struct FailedCheck {
  std::string family;  // to refuse: one of ptx/families.hpp, or a method
  std::string check;

  auto operator<=>(const FailedCheck&) const = default;
};

// The file for this model of GPU, this driver release and this build of gpushim. Empty if the user
// has no home.
std::string failed_checks_path(const real::Device& device, Version driver);

// None if there is no such file.
std::vector<FailedCheck> read_failed_checks(const std::string& path);
// With none, the file is removed.
std::optional<Error> write_failed_checks(const std::string& path,
                                         const std::vector<FailedCheck>& checks);

// Those that the shim refuses. A process reads each GPU's file once.
const std::vector<std::string>& failed_families(const real::Device& device);

}  // namespace gpushim::cache
