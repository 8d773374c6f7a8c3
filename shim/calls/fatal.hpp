#pragma once

#include "api/call.hpp"

namespace gpushim::calls {

// For a status that is about to reach the program, and has been recorded. Aborts if it means that a
// launch failed, and GPUSHIM_FATAL asks for that.
void stop_if_fatal(const api::Call& call, int status) noexcept;

}  // namespace gpushim::calls
