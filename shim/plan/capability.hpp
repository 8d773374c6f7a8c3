#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plan/ladder.hpp"

namespace gpushim::plan {

// Decides what compute capability a program hears, from the modules of its loaded files.
class CapabilitySurvey {
 public:
  explicit CapabilitySurvey(const Machine& machine) : machine_(machine) {}

  // False once the answer is the truth, whatever else is loaded.
  bool add(const image::Container& module);
  // The lowest PTX target that all modules share, if none of them has code for this GPU.
  std::optional<int> altered() const;

 private:
  Machine machine_;
  std::optional<std::vector<int>> shared_targets_;  // unset until a module has been seen
};

// NVIDIA's own libraries always hear the truth, and their device code is left alone.
bool is_nvidia_library(std::string_view path);

}  // namespace gpushim::plan
