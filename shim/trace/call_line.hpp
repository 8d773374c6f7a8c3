#pragma once

#include <chrono>
#include <string>

#include "api/call.hpp"
#include "trace/json.hpp"

namespace gpushim::trace {

// `status` is in today's numbers.
std::string_view status_name(api::Function function, int status);
Json status_json(int code, std::string_view name);

// Writes a call event by hand, as building it from values takes several microseconds. False, with
// nothing written, for a call that has text among its arguments.
bool write_plain_call(const api::Call& call, int status, std::chrono::nanoseconds duration);

}  // namespace gpushim::trace
