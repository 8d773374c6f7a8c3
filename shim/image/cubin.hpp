#pragma once

#include "image/image.hpp"

namespace gpushim::image {

// ELF ABI 7 or 8. `bytes` may run on past the cubin's end.
Result<Image> read_cubin(Bytes bytes);

// A cubin records its parameters' places and sizes, but not their types.
std::optional<Signature> cubin_signature(Bytes cubin, std::string_view kernel);
// The same from the kernel's .nv.info section.
Signature signature_in_info(Bytes section);

}  // namespace gpushim::image
