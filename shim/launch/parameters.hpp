#pragma once

#include "image/signature.hpp"
#include "launch/site.hpp"

namespace gpushim::launch {

// The buffer of a launch that passes its parameters packed. Empty unless it has a size too.
Bytes packed_buffer(void** extra);

// The layout as the driver has it, from CUDA 12.4 and only for a kernel that it has loaded.
std::optional<image::Signature> signature_from_driver(void* kernel);

// The values passed to a kernel. Its C++ name, where it has one, tells more of their types.
std::vector<trace::Parameter> decode_parameters(const image::Signature& signature,
                                                const std::string& name, const LaunchSite& site);

}  // namespace gpushim::launch
