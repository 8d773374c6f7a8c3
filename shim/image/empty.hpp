#pragma once

#include "image/image.hpp"

namespace gpushim::image {

// nvcc's device link step, and each source file without kernels, adds a module with no code in it.
bool has_no_code(const Container& container);

}  // namespace gpushim::image
