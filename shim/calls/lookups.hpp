#pragma once

#include "modules/registry.hpp"

// The handlers that ask a module or library for what it holds. With a repaired module they answer
// from it, so the program gets the driver's own handles, and these need no translation later.
namespace gpushim::calls {

std::uint64_t get_kernel(api::Call& call);    // (result, holder, name)
std::uint64_t get_named(api::Call& call);     // (result, holder, name)
std::uint64_t get_variable(api::Call& call);  // (address, size, holder, name)
std::uint64_t library_get_module(api::Call& call);
std::uint64_t count_kernels(api::Call& call);
std::uint64_t enumerate_kernels(api::Call& call);
std::uint64_t kernel_get_function(api::Call& call);
std::uint64_t get_owner(api::Call& call);

// What a kernel's handle stands for on this GPU: itself, unless it varies by GPU. The error is a
// status.
Result<void*, int> kernel_on(const api::Call& call, const modules::HandleInfo& known,
                             const real::Device& device);

}  // namespace gpushim::calls
