#pragma once

#include "interp/image.hpp"

namespace simgpu::interp {

// Decodes the function the first time. Throws BadPtx if its body's structure cannot be read.
const Code& code_of(Image& image, const Function& function);

}  // namespace simgpu::interp
