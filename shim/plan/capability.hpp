#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plan/ladder.hpp"

namespace gpushim::plan {

// Decides what compute capability a program hears, from the modules of its loaded files.
class CapabilitySurvey {
 public:
  explicit CapabilitySurvey(const Machine& machine, Mode mode = Mode::kSafe)
      : machine_(machine), mode_(mode) {}

  // False once the answer is the truth, whatever else is loaded.
  bool add(const image::Container& module);
  // The lowest PTX target that all modules share, if none of them has code for this GPU. Where
  // there is no PTX at all, the sibling whose machine code will be relabelled.
  std::optional<int> altered() const;
  bool saw_ptx() const { return shared_targets_.has_value(); }

 private:
  Machine machine_;
  Mode mode_;
  std::optional<int> sibling_;
  std::optional<std::vector<int>> shared_targets_;  // unset until a module has been seen
};

// NVIDIA's own libraries always hear the truth, and their device code is left alone.
bool is_nvidia_library(std::string_view path);

}  // namespace gpushim::plan
