#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What simgpu keeps on disk between runs, in the folder that --cache names.
namespace simgpu {

// A damaged entry is a miss.
std::optional<std::string> find_cached(std::string_view key);
// Does nothing where the folder cannot be written.
void store_cached(std::string_view key, std::string_view value);

// The PTX modules that a compiler or linker made this cubin from, in this run with --libraries or
// an earlier one. Empty if they are not known.
std::vector<std::string> find_sources(std::string_view cubin);
void store_sources(std::string_view cubin, const std::vector<std::string>& sources);

}  // namespace simgpu
