#pragma once

#include <link.h>

#include <cstddef>

namespace simgpu {

using GetSize = int (*)(void* program, std::size_t* size);

// An nvrtcGetCUBINSize that also keeps the compilation's PTX, so that simgpu can run the cubin.
GetSize keeping_sources(link_map* nvrtc, GetSize real);

}  // namespace simgpu
