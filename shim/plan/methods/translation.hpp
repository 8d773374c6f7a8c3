#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "image/fatbin.hpp"
#include "ptx/lower.hpp"
#include "ptx/spill/interface.hpp"

namespace gpushim::plan {

// A module's independent parts, by the names in them.
struct Contents {
  std::size_t part_count = 0;
  std::vector<std::string> kernels;
  std::unordered_map<std::string, std::size_t> part_of;  // kernels and variables
  bool has_managed_variables = false;
};

struct Translation {
  image::Entry entry;
  std::vector<ptx::Outcome> kernels;
  std::string compiler;  // the one that made a cubin
  bool cached = false;
  int source_sm = 0;  // of machine code, the target of the PTX that it was compiled from
  // Set if lifting refused a kernel, which another nvdisasm might not: see Tools::disassemblers().
  std::string disassemblers;
  ptx::Families families = 0;  // of all that was replaced, in functions too
  ptx::SpillFacts spill;       // of what spill_kernel() makes
};

// How many of its kernels were refused.
inline std::size_t refusals_in(const Translation& translation) {
  return std::ranges::count_if(translation.kernels,
                               [](const auto& kernel) { return kernel.refusal.has_value(); });
}

// Which code to translate: one part, or else the whole module.
struct Selection {
  std::optional<std::size_t> part;
  bool relocatable = false;  // it will be linked to other code
};

// As the cache holds them. Only the build that wrote a record reads it.
std::string encode(const Contents& contents);
std::string encode(const Translation& translation);

// False if `record` is not one. A translation's `entry.original` and `cached` are not recorded.
bool decode(std::string_view record, Contents& contents);
bool decode(std::string_view record, Translation& translation);

}  // namespace gpushim::plan
