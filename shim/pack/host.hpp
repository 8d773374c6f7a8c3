#pragma once

#include "pack/manifest.hpp"

namespace gpushim::pack {

// The flags that a host fallback declares. This reads the library's file, and does not load it.
Result<std::uint32_t> host_flags(const Entry& entry);

// The symbol's address, in a library that this loads for good.
Result<void*> load_symbol(const std::string& library, const std::string& symbol);

}  // namespace gpushim::pack
