#pragma once

#include <string>
#include <string_view>

namespace gpushim::image {

// Those options of an NVRTC's or a ptxas's command line that leave no mark in PTX, and yet change a
// kernel's results or the blocks that it can be launched with. They come as ptxas takes them.
std::string options_that_matter(std::string_view command_line);

}  // namespace gpushim::image
