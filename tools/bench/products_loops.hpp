#pragma once

#include <optional>
#include <string_view>

namespace gpushim::bench {

// Machine instructions for each multiply-add of two elements.
struct LoopCosts {
  double inner = 0;  // in the loops that multiply
  // In the loop around the most of those, or else the kernel. Both sides of its branches count.
  double outer = 0;
};

// Of nvdisasm's listing of one kernel whose mma are replaced lane by lane. Nothing if no loop
// multiplies.
std::optional<LoopCosts> loop_costs(std::string_view listing);

}  // namespace gpushim::bench
