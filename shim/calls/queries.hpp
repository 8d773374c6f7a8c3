#pragma once

#include "api/call.hpp"

// The calls that tell a GPU's compute capability: the driver's, a shared runtime's and NVML's.
namespace gpushim::calls {

std::uint64_t device_get_attribute(api::Call& call);
std::uint64_t device_compute_capability(api::Call& call);
std::uint64_t get_device_properties(api::Call& call);
std::uint64_t nvml_compute_capability(api::Call& call);
std::uint64_t nvml_architecture(api::Call& call);

// A library is being closed, and another may take its addresses.
void forget_askers();

}  // namespace gpushim::calls
