#pragma once

#include "image/image.hpp"

namespace gpushim::image {

// `bytes` may run on past the container's end. This reads headers only.
Result<Container> read_container(Bytes bytes);

// How many bytes a binary container that starts with `start` claims to have, as far as that tells:
// with more of them the answer may grow. 0 for anything else, such as PTX.
std::uint64_t claimed_size(Bytes start);

}  // namespace gpushim::image
