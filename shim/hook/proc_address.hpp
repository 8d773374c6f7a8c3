#pragma once

#include "api/call.hpp"

namespace gpushim::hook {

// The handler of both forms of cuGetProcAddress.
std::uint64_t get_proc_address(api::Call& call);

}  // namespace gpushim::hook
