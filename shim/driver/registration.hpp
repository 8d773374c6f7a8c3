#pragma once

#include "driver/registry.hpp"

// What a program registers with a shared runtime, so that a launch that fails inside the runtime,
// before any driver call, can still be named.
namespace gpushim::driver {

std::uint64_t register_fat_binary(api::Call& call);
std::uint64_t register_function(api::Call& call);
std::uint64_t unregister_fat_binary(api::Call& call);

// Null if this is not the host function of a registered kernel.
std::shared_ptr<const Known> registered_kernel(const void* host_function);

}  // namespace gpushim::driver
