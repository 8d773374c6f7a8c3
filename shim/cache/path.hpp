#pragma once

#include <string>

#include "base/descriptor.hpp"
#include "base/result.hpp"

namespace gpushim::cache {

// Opens the cache's folder step by step. A link on the way is followed only if it is this user's or
// root's, so no other user chooses where the path leads. With `make`, missing folders are made.
Result<Descriptor> open_cache_folder(const std::string& path, bool make);

}  // namespace gpushim::cache
