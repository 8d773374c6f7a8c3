#pragma once

#include "api/call.hpp"

// The handlers of calls that set or ask how much shared memory a kernel may have. A repaired kernel
// may have as much as on the GPU that it was built for: see repair/spill.hpp.
namespace gpushim::calls {

std::uint64_t set_kernel_attribute(api::Call& call);
std::uint64_t get_kernel_attribute(api::Call& call);
std::uint64_t get_resident_blocks(api::Call& call);
std::uint64_t get_best_block_size(api::Call& call);

}  // namespace gpushim::calls
