#pragma once

#include <optional>
#include <string_view>

#include "image/image.hpp"

namespace gpushim::image {

// A kernel's parameters as `image` declares them. Unpacks the image.
std::optional<Signature> signature_in(const Image& image, std::string_view kernel);

}  // namespace gpushim::image
