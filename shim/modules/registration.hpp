#pragma once

#include "modules/registry.hpp"
#include "real/objects.hpp"

// What a program registers with a shared runtime, so that a launch that fails inside the runtime,
// before any driver call, can still be named, and so that a runtime before CUDA 12 can be given
// repaired code.
namespace gpushim::modules {

std::uint64_t register_fat_binary(api::Call& call);
std::uint64_t register_function(api::Call& call);
std::uint64_t unregister_fat_binary(api::Call& call);

// For a runtime before CUDA 12: what it has been given so far. Whatever it is given from now on is
// judged at once.
std::vector<const image::Wrapper*> start_shared_runtime(const real::Object& runtime);

bool goes_to_started_old_runtime(const api::Call& call);

// Null if this is not the host function of a registered kernel.
std::shared_ptr<const HandleInfo> registered_kernel(const void* host_function);

}  // namespace gpushim::modules
