#pragma once

#include "api/call.hpp"

namespace gpushim::hook {

// The handler of both forms of cuGetProcAddress; null for any other function.
api::Handler proc_address_handler(api::Function function);

}  // namespace gpushim::hook
