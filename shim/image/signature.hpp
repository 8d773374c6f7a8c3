#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/image.hpp"

namespace gpushim::image {

struct Parameter {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::string type;  // PTX's name for it, such as "f32"; empty if the image does not tell
};

using Signature = std::vector<Parameter>;

// A kernel's parameters as `image` declares them. Unpacks the image.
std::optional<Signature> signature_in(const Image& image, std::string_view kernel);

}  // namespace gpushim::image
