#pragma once

#include <algorithm>

#include "base/version.hpp"

namespace gpushim::ptx {

// Each .target, and the first PTX version that may name it.
struct KnownTarget {
  int sm;
  Version since;
};

inline constexpr KnownTarget kTargets[] = {
    {50, {4, 0}},  {52, {4, 1}},  {53, {4, 2}},  {60, {5, 0}},  {61, {5, 0}},  {62, {5, 0}},
    {70, {6, 0}},  {72, {6, 1}},  {75, {6, 3}},  {80, {7, 0}},  {86, {7, 1}},  {87, {7, 4}},
    {88, {9, 0}},  {89, {7, 8}},  {90, {7, 8}},  {100, {8, 6}}, {101, {8, 6}}, {103, {8, 8}},
    {107, {9, 4}}, {110, {9, 0}}, {120, {8, 7}}, {121, {8, 8}},
};

// No compiler takes such a header. An old LLVM writes one for a GPU that it does not know.
inline bool predates_target(Version version, int sm) {
  const auto* known = std::ranges::find(kTargets, sm, &KnownTarget::sm);
  return known != std::end(kTargets) && version < known->since;
}

}  // namespace gpushim::ptx
