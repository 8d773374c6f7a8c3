// mixed_kernels COUNT [FIRST_SEED] compares generated kernels, lowered and not, in the interpreter.
#include <iostream>

#include "compare.hpp"
#include "ptx/support.hpp"

int main(int argc, char** argv) {
  using namespace gpushim;
  const auto count = argc > 1 ? parse_number<std::uint64_t>(argv[1]) : std::nullopt;
  const auto first = argc > 2 ? parse_number<std::uint64_t>(argv[2]) : 0;
  if (!count || !first || argc > 3) {
    std::cerr << "usage: mixed_kernels COUNT [FIRST_SEED]\n";
    return 2;
  }
  std::uint64_t statements = 0, lowerings = 0, refusals = 0, failures = 0;
  for (std::uint64_t seed = *first; seed < *first + *count; ++seed) {
    const mixed::Kernel kernel = mixed::generate(seed);
    const auto targets = mixed::targets_for(kernel, seed);
    for (const mixed::Piece& piece : kernel.pieces) statements += piece.is_statement;
    lowerings += targets.size();
    if (const auto [sm, max_ptx, accesses] = targets[0]; sm < 70)
      refusals += ptx::lowered(kernel.text(), sm, max_ptx).kernels.at(0).refusal.has_value();
    const std::string difference = mixed::difference(kernel, targets);
    if (difference.empty()) continue;
    ++failures;
    std::cout << "seed " << seed << ", " << difference << '\n';
    for (const mixed::Piece& piece : mixed::shrink(kernel, targets).pieces) {
      if (piece.is_statement) std::cout << piece.text;
    }
    std::cout.flush();
  }
  std::cout << *count << " kernels with " << statements << " statements, " << lowerings
            << " lowerings: " << refusals << " are refused before sm_70, and " << failures
            << " differ\n";
  return failures == 0 ? 0 : 1;
}
