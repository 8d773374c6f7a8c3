#pragma once

#include "api/call.hpp"

// A runtime before CUDA 12 makes its modules unseen, but asks for their contents by the public API.
namespace gpushim::old_runtime {

// Runs `handler` for a look-up in the module at `slot`, once the shim knows that module.
std::uint64_t look_up_in_any_module(api::Call& call, int slot, api::Handler handler);

}  // namespace gpushim::old_runtime
