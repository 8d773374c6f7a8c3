#pragma once

#include <optional>
#include <string>

#include "image/image.hpp"

// GPUs whose machine code is encoded like that of the model just below them, which has a little
// less. NVIDIA promises only the other direction.
namespace gpushim::plan {

inline constexpr std::string_view kSiblingCaveat =
    "It runs a sibling's machine code, relabelled. NVIDIA does not promise that this works, and no "
    "such hardware has confirmed it: check the results.";

// The container's machine code that could be relabelled for this GPU. Null if there is none.
const image::Image* sibling_image(const image::Container& container, int gpu);

// Why this GPU cannot run its sibling's instruction, such as "IDP.4A.S8.S8". Unset if it can.
std::optional<std::string> missing_from(int gpu, std::string_view instruction);

// The most static shared memory that a kernel may have on a GPU that has a sibling.
std::uint64_t most_shared_bytes(int gpu);

}  // namespace gpushim::plan
