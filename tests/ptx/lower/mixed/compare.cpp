#include "compare.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "../simulation.hpp"
#include "ptx/support.hpp"

namespace gpushim::mixed {

std::vector<ptx::Target> targets_for(const Kernel& kernel, std::uint64_t seed) {
  const std::vector<ptx::Target> generations[] = {
      {{50, {8, 8}}, {53, {8, 8}}, {60, {8, 8}}, {61, {8, 8}}, {60, {6, 3}}},
      {{70, {8, 8}}, {72, {8, 8}}, {75, {8, 8}}, {75, {6, 3}}},
      {{80, {8, 8}},
       {80, {7, 0}},
       {86, {7, 4}},
       {89, {8, 8}},
       {90, {8, 0}},
       {90, {8, 8}},
       {120, {8, 8}}}};
  std::vector<ptx::Target> targets;
  for (const auto& generation : generations)
    targets.push_back(generation[seed % generation.size()]);
  if (targets[0].sm < kernel.lowest_sm) targets[0] = generations[1][(seed + 2) % 4];
  return targets;
}

std::string difference(const Kernel& kernel, const std::vector<ptx::Target>& targets) {
  const std::string text = kernel.text();
  std::string where = "as it is";
  try {
    const cases::Bytes expected = cases::simulate(kernel.launch, text, kernel.launch.native_sm);
    for (const auto& [sm, max_ptx, accesses] : targets) {
      where = fmt::format("for sm_{} and PTX {}", sm, max_ptx.text());
      const ptx::Lowered result = ptx::lowered(text, sm, max_ptx);
      if (const auto& refusal = result.kernels.at(0).refusal) {
        if (sm < 70 && refusal->reason.find("lanes of a warp") != std::string::npos) continue;
        return fmt::format("{}: refused: {}: {}", where, refusal->instruction, refusal->reason);
      }
      const cases::Bytes output = cases::simulate(kernel.launch, result.text, sm);
      const auto at = std::ranges::mismatch(expected, output).in1;
      if (at != expected.end())
        return fmt::format("{}: byte {} differs", where, at - expected.begin());
    }
  } catch (const std::runtime_error& error) {
    return fmt::format("{}: {}", where, error.what());
  }
  return {};
}

Kernel shrink(Kernel kernel, const std::vector<ptx::Target>& targets) {
  for (Piece& piece : kernel.pieces) {
    if (!piece.is_statement) continue;
    std::string text = std::exchange(piece.text, "");
    if (difference(kernel, targets).empty()) piece.text = std::move(text);
  }
  return kernel;
}

}  // namespace gpushim::mixed
