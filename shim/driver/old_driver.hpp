#pragma once

#include "api/call.hpp"

// A static runtime that finds the driver too old gives up without any failing driver call. What it
// asked the driver for shows that it will.
namespace gpushim::driver {

void note_version_asked(const void* caller, int cuda_version);
void note_missing_export(const void* caller, api::Function function);

std::uint64_t driver_get_version(api::Call& call);

}  // namespace gpushim::driver
