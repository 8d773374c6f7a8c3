#pragma once

#include "api/call.hpp"

// A runtime before CUDA 10.1 numbers its errors in its own way. The shim reasons in today's
// numbers, and shows the user the one that the program got.
namespace gpushim::trace {

int in_todays_numbers(const api::Call& call, int status);
// The reverse.
int in_programs_numbers(const api::Call& call, int status);

}  // namespace gpushim::trace
