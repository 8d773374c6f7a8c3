#pragma once

#include "base/version.hpp"

namespace gpushim::plan {

// CUDA 10.1 gave the runtime's errors the driver's numbers.
inline constexpr Version kFirstWithSharedNumbers{10, 1};

// Today's number for an error of a runtime before that, and the reverse.
int renumbered(int old_status);
int old_number_of(int status);

}  // namespace gpushim::plan
