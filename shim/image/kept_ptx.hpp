#pragma once

#include "image/image.hpp"

namespace gpushim::image {

// The PTX behind a container's machine code, which the driver does not look at: that of the
// compilation which made it, or else what line information has left in its uncompressed cubins.
Container kept_ptx(const Container& container);

}  // namespace gpushim::image
