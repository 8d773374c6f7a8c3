#pragma once

#include <cstddef>

namespace gpushim {

// The size of a page of memory, on x86-64.
inline constexpr std::size_t kPage = 4096;

}  // namespace gpushim
