#pragma once

#include <map>

#include "pack/replacer.hpp"

namespace gpushim::command {

// What would become of one kernel.
struct KernelCheck {
  // Where several modules have a kernel, the last of these that applies speaks for it.
  enum class State { kRuns, kReplaced, kRefused, kMissing };

  State state = State::kMissing;
  const pack::Entry* entry = nullptr;  // that replaces it
  std::string reason;                  // why a replacement is refused
  image::Signature signature;
};

using KernelChecks = std::map<std::string, KernelCheck>;

struct Conditions {
  // With no GPU, every kernel needs a replacement, for whichever GPU that was built for.
  std::optional<int> sm;
  Version driver;
  plan::Mode mode = plan::Mode::kSafe;
};

// Makes the shim's choices for every kernel of these modules, and for each name that an entry
// spells out and no module has. It compiles and lowers, and loads nothing of the packs'.
Result<KernelChecks> check_kernels(const std::vector<pack::Module>& modules,
                                   pack::PackSet& pack_set, const Conditions& conditions);

}  // namespace gpushim::command
