#include "plan/sibling.hpp"

#include <algorithm>
#include <array>

namespace gpushim::plan {
namespace {

// Each pair has the same limits on registers and threads.
struct Pair {
  int gpu;
  int sibling;
  std::uint64_t most_shared_bytes;  // from sm_80, with the kilobyte that the system reserves
  std::string_view extra;           // all that the PTX manual gives the sibling alone
  std::string_view marks;           // the parts of an instruction's name that show it
};

constexpr auto kPairs = std::to_array<Pair>({
    {60, 61, 48 << 10, "dp4a and dp2a", "IDP"},
    {86, 89, 100 << 10, "8-bit floats", "QMMA E4M3 E5M2"},
    {120, 121, 100 << 10, "", ""},
});

const Pair* pair_of(int gpu) {
  const auto* pair = std::ranges::find(kPairs, gpu, &Pair::gpu);
  return pair != kPairs.end() ? pair : nullptr;
}

}  // namespace

const image::Image* sibling_image(const image::Container& container, int gpu) {
  const Pair* pair = pair_of(gpu);
  const image::Image* best = nullptr;
  for (const image::Image& image : container.images) {
    if (pair == nullptr || image.kind != image::Kind::kCubin || image.arch.sm != pair->sibling)
      continue;
    if (best == nullptr || image.arch > best->arch) best = &image;
  }
  return best;
}

std::optional<std::string> missing_from(int gpu, std::string_view instruction) {
  const Pair& pair = *pair_of(gpu);
  for (const std::string_view mark : split(pair.marks, ' ')) {
    if (instruction.find(mark) != std::string_view::npos)
      return cat("sm_", gpu, " lacks the ", pair.extra, " of sm_", pair.sibling);
  }
  return std::nullopt;
}

std::uint64_t most_shared_bytes(int gpu) { return pair_of(gpu)->most_shared_bytes; }

}  // namespace gpushim::plan
