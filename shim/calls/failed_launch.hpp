#pragma once

#include "api/call.hpp"

// Which failing calls mean that a kernel was not launched.
namespace gpushim::calls {

bool is_launch(api::Function function);

// A static runtime's launch never reaches the driver if its kernel does not load. Loading lazily,
// the runtime asks only for a kernel that is needed.
bool ends_a_hidden_launch(const api::Call& call);

}  // namespace gpushim::calls
