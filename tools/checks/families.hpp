#pragma once

#include <span>
#include <string_view>

#include "checks/check.hpp"

// The rows of the selftest's table, and what the failure of each leads to.
namespace gpushim::checks {

struct Family {
  std::string_view name;
  std::string_view meaning;  // for someone who knows no CUDA
  std::string_view refuses;  // in place of itself
};

struct Section {
  // What makes the shim refuse a family.
  enum class Refusal {
    kAnyFailure,
    // An error would reach the program as it reached the check, and only by that way of loading.
    kWrongResult,
    kOnlyIfNamed,
  };

  std::string_view name;
  std::string_view title;
  Refusal refusal;
  std::span<const Family> families;
};

inline constexpr std::string_view kSpeed = "speed";

std::span<const Section> sections();
const Section& section_of(std::string_view family);

// The family or method that the shim must refuse after this finding. Empty if none.
std::string_view to_refuse(const Finding& finding);

}  // namespace gpushim::checks
