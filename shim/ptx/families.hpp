#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The families of replaced instructions and of lifted forms. `gpushim selftest` judges each as a
// whole, so every kernel notes those that went into it.
namespace gpushim::ptx {

// A replacement tends to be made of those after it.
enum class Family {
  kMatrices,
  kBarriers,
  kAtomics,
  kWarps,
  kArithmetic,
  kComparisons,
  kConversions,
  kIntegers,
  kAccesses,
  kLiftedMatrices,
  kLiftedCopies,
  kLiftedWarps,
  kLiftedHalves,
  kLiftedConversions,
  kLiftedFloats,
  kLiftedMemory,
  kLiftedIntegers,
  kLiftedMaxwell,
};

// In the same order.
inline constexpr auto kFamilyNames = std::to_array<std::string_view>(
    {"matrices", "barriers", "atomics", "warps", "arithmetic", "comparisons", "conversions",
     "integers", "accesses", "lifted-matrices", "lifted-copies", "lifted-warps", "lifted-halves",
     "lifted-conversions", "lifted-floats", "lifted-memory", "lifted-integers", "lifted-maxwell"});
static_assert(kFamilyNames.size() == static_cast<std::size_t>(Family::kLiftedMaxwell) + 1);

constexpr std::string_view name_of(Family family) {
  return kFamilyNames[static_cast<std::size_t>(family)];
}

// A bit for each.
using Families = std::uint32_t;

constexpr Families bit_of(Family family) { return Families{1} << static_cast<int>(family); }

}  // namespace gpushim::ptx
