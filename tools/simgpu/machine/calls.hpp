#pragma once

#include <string_view>

// What --fail and --log do to a call, in the driver and in cuBLAS alike.
namespace simgpu {

// cuMemcpyHtoD for cuMemcpyHtoD_v2_ptds.
inline std::string_view base_name(std::string_view name) { return name.substr(0, name.find('_')); }

// Counts a call, and gives the status that --fail asks of it, or 0. The caller holds its lock.
int injected_status(std::string_view name);
// Each of `notes` begins with a space.
void log_call(std::string_view name, int status, std::string_view notes);

}  // namespace simgpu
