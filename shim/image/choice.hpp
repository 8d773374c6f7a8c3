#pragma once

#include "image/image.hpp"

namespace gpushim::image {

// CUDA_FORCE_PTX_JIT and CUDA_DISABLE_PTX_JIT each hide one kind of image from the driver.
struct Allowed {
  bool cubin = true;
  bool ptx = true;
};

// The image that the driver takes for a GPU: the newest cubin that runs on it, else the PTX with
// the highest target that does, whatever its version. Null if there is none.
const Image* choose(const Container& container, int gpu, Allowed allowed = {});

}  // namespace gpushim::image
