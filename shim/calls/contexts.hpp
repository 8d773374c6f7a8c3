#pragma once

#include "api/call.hpp"

// The handlers that end a context, which takes its modules and its kernels' faults with it.
namespace gpushim::calls {

std::uint64_t context_destroy(api::Call& call);
std::uint64_t context_detach(api::Call& call);
std::uint64_t primary_context_retain(api::Call& call);
std::uint64_t primary_context_end(api::Call& call);

}  // namespace gpushim::calls
