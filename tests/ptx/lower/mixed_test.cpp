// Generated kernels. tools/fuzz/kernels runs many more, and shrinks one that fails.
#include <gmock/gmock.h>

#include "mixed/compare.hpp"
#include "ptx/support.hpp"
#include "simulation.hpp"

namespace gpushim::mixed {
namespace {

class MixedKernels : public testing::TestWithParam<int> {};

TEST_P(MixedKernels, GiveTheSameResultsLoweredAndNot) {
  for (int seed = GetParam(); seed < GetParam() + 50; ++seed) {
    const Kernel kernel = generate(seed);
    EXPECT_EQ(difference(kernel, targets_for(kernel, seed)), "") << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, MixedKernels, testing::Range(0, 200, 50));

TEST(MixedKernel, IsSeldomRefusedBeforeVolta) {
  int refused = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const Kernel kernel = generate(seed);
    if (kernel.lowest_sm < 70)
      refused += ptx::lowered(kernel.text(), 60).kernels.at(0).refusal.has_value();
  }
  EXPECT_LT(refused, 15);
}

// The interpreter checks no types, so only ptxas shows that these are real kernels.
TEST(MixedKernel, IsAcceptedByPtxasNativelyAndLowered) {
  SKIP_WITHOUT_PTXAS();
  for (int seed = 0; seed < 4; ++seed) {
    const Kernel kernel = generate(seed);
    EXPECT_EQ(ptx::ptxas_errors("12.9", kernel.text(), *Arch::parse("sm_100a"), {"-O0"}), "");
    const ptx::Target target = targets_for(kernel, seed)[seed % 3];
    const ptx::Lowered result = ptx::lowered(kernel.text(), target.sm, target.max_ptx);
    EXPECT_EQ(ptx::ptxas_errors("12.9", result.text, result.target, {"-O0"}), "") << seed;
  }
}

TEST(MixedKernel, ShowsInItsOutputThatAStatementWasLeftOut) {
  const auto output = [](const Kernel& kernel) {
    return cases::simulate(kernel.launch, kernel.text(), kernel.launch.native_sm);
  };
  Kernel kernel = generate(1);
  const cases::Bytes whole = output(kernel);
  int statements = 0, missed = 0;
  for (Piece& piece : kernel.pieces) {
    if (!piece.is_statement) continue;
    const std::string text = std::exchange(piece.text, "");
    ++statements;
    missed += output(kernel) == whole;
    piece.text = text;
  }
  // No thread takes some of the branches.
  EXPECT_LT(2 * missed, statements);
}

}  // namespace
}  // namespace gpushim::mixed
