#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpushim::trace {

// write_all(), except that a closed pipe or a limit on file size does not kill the program.
bool write_quietly(int descriptor, std::string_view text,
                   std::optional<std::uint64_t> offset = std::nullopt);

}  // namespace gpushim::trace
