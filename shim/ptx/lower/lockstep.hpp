#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/divergence/reader.hpp"
#include "ptx/lower/outcome.hpp"

namespace gpushim::ptx {

// What a kernel or function needs in order to run in lockstep. Mostly nothing.
struct LockstepPlan {
  std::optional<Refusal> refusal;
  std::string body;  // in place of its own, unless empty
  bool has_meeting_point = false;
  bool has_guard = false;
};

// Before sm_70 a warp runs one side of a branch at a time, so its lanes can neither meet from
// different places nor wait for each other. This finds the code for later GPUs that does either.
class LockstepPlanner {
 public:
  // `symbols` is a slice.
  LockstepPlanner(const Module& module, const std::vector<SymbolId>& symbols);
  // For a kernel with all that it calls, or for a function as another module may call it.
  LockstepPlan plan(SymbolId root);

 private:
  LockstepPlan plan(SymbolId root, divergence::Budget& budget) const;

  const Module& module_;
  divergence::SymbolsLeadingTo meeting_;
  divergence::SymbolsLeadingTo affected_;
  std::vector<SymbolId> pointed_;
  std::int64_t allowance_;
};

}  // namespace gpushim::ptx
