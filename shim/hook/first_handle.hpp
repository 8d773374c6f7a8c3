#pragma once

#include "api/call.hpp"

namespace gpushim::hook {

// The handler of a function that makes a cuBLAS handle or descriptor; null for any other. Before
// the first of those reaches the program, a cuBLAS that cannot work can still be exchanged.
api::Handler first_handle_handler(api::Function function, const void* real);

}  // namespace gpushim::hook
