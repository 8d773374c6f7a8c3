#pragma once

#include <chrono>
#include <string>

#include "api/call.hpp"

namespace gpushim::trace {

// `{"code":1,"name":"CUDA_ERROR_INVALID_VALUE"}`.
std::string status_text(api::Function function, int status);

// Writes a call event by hand, as a JSON library takes several microseconds. False, with nothing
// written, for a call that has text among its arguments.
bool write_plain_call(const api::Call& call, int status, std::chrono::nanoseconds duration);

}  // namespace gpushim::trace
