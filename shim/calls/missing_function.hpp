#pragma once

#include "api/call.hpp"

namespace gpushim::calls {

// The handler of a function that no loaded library has.
std::uint64_t missing_function(api::Call& call);

}  // namespace gpushim::calls
