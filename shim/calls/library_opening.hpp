#pragma once

#include <string>

namespace gpushim::calls {

// Judges a dlopen of one of NVIDIA's libraries before it happens. Gives the handle of a better
// file, or null if the call is to go ahead as it is.
void* open_instead(const std::string& path, int flags, const void* caller);

}  // namespace gpushim::calls
