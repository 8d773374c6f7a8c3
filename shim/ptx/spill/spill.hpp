#pragma once

#include <string>

#include "base/result.hpp"
#include "ptx/lower/outcome.hpp"
#include "ptx/spill/interface.hpp"

// A copy of a kernel for launches that want more shared memory than the GPU has. Addresses stay as
// they were. Those up to some point are real shared memory, and the rest stand for a slab of global
// memory, which each block takes from a pool as it starts. docs/internals/shared-memory.md has
// more.
namespace gpushim::ptx {

inline constexpr std::string_view kOnlyInRealMemory = "it works only in real shared memory";

struct Spilled {
  std::string text;
  SpillFacts facts;
};

// `text` has been lowered with Accesses::kPlain.
Result<Spilled, Refusal> spill_shared(std::string_view text, std::string_view kernel,
                                      SpillRoom room);

}  // namespace gpushim::ptx
