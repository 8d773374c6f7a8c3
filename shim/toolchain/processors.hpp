#pragma once

#include <string>

namespace gpushim::toolchain {

// How many processors this thread can keep busy: its affinity, within its cgroups' quotas. At least
// one. `root` is put before /proc and /sys.
unsigned usable_processors(const std::string& root = {});

}  // namespace gpushim::toolchain
