#pragma once

#include <string_view>
#include <vector>

#include "interp/warp.hpp"

namespace simgpu::interp {

// Carries out, for `lanes`, a function that the driver supplies: vprintf, malloc, free or
// __assertfail. Any other faults.
void system_call(Warp& warp, Mask lanes, std::string_view name, const std::vector<Place>& arguments,
                 const std::vector<Place>& results);

}  // namespace simgpu::interp
