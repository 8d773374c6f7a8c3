#pragma once

#include "api/call.hpp"

namespace gpushim::calls {

// For a call whose handler has failed, as for want of memory: whether the real function's result
// would be safe to give. It would not where a repair stands between the program and the driver.
bool is_safe_unhandled(const api::Call& call) noexcept;

}  // namespace gpushim::calls
