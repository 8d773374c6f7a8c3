#pragma once

#include <optional>
#include <string>
#include <string_view>

// What simgpu keeps on disk between runs, in the folder that --cache names.
namespace simgpu {

// A damaged entry is a miss.
std::optional<std::string> find_cached(std::string_view key);
// Does nothing where the folder cannot be written.
void store_cached(std::string_view key, std::string_view value);

// The PTX that a compiler made this cubin from, in this run with --libraries or an earlier one.
std::optional<std::string> find_source(std::string_view cubin);
void store_source(std::string_view cubin, std::string_view ptx);

}  // namespace simgpu
