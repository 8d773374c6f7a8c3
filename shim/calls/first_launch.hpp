#pragma once

#include "api/call.hpp"

// Under `gpushim run`, launches go through their handler from cuInit until one has succeeded.
namespace gpushim::calls {

std::uint64_t initialize(api::Call& call);

// Returns `status`, which is that of a launch.
std::uint64_t after_launch(std::uint64_t status);

}  // namespace gpushim::calls
