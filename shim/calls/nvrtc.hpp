#pragma once

#include "api/call.hpp"

// The handlers for a program's own NVRTC, which may not know the GPU.
namespace gpushim::calls {

std::uint64_t nvrtc_compile_program(api::Call& call);
std::uint64_t nvrtc_get_cubin(api::Call& call);
std::uint64_t nvrtc_destroy_program(api::Call& call);

}  // namespace gpushim::calls
