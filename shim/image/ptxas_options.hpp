#pragma once

#include <string>
#include <string_view>

#include "image/image.hpp"

namespace gpushim::image {

// Those options of an NVRTC's or a ptxas's command line that leave no mark in PTX, and yet change a
// kernel's results or the blocks that it can be launched with. They come as ptxas takes them.
std::string options_that_matter(std::string_view command_line);

// The ptxas options that nvcc left in the image's fat-binary entry, such as "-maxrregcount=40".
Result<std::vector<std::string>> options_in(const Image& image);

}  // namespace gpushim::image
