#pragma once

#include "interp/image.hpp"

namespace simgpu::interp {

// Runs every block of the launch.
std::optional<Fault> run_grid(Image& image, const Layout& layout, const Launch& launch);

}  // namespace simgpu::interp
