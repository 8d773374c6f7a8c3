#pragma once

#include <link.h>

#include <string_view>

namespace simgpu {

// What takes the place of nvJitLink's `function`, so that the PTX of each linked cubin is kept and
// simgpu can run the cubin. Null for a function that stays.
void* watching_links(link_map* nvjitlink, std::string_view function, void* real);

}  // namespace simgpu
