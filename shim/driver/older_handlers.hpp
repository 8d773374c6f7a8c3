#pragma once

#include <span>

#include "driver/handlers.hpp"

namespace gpushim::driver {

// For runtimes and compilers that are older than the rest. These rows come before any other.
std::span<const HandlerRow> older_handlers();

}  // namespace gpushim::driver
