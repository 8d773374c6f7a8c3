#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <numeric>
#include <sstream>

#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

// The parameter is the flag that nvcc was given.
class CompiledKernels : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::ifstream file(
        fmt::format("{}/tests/simgpu/interp/kernels-{}.ptx", GPUSHIM_BUILD, GetParam()));
    if (!file) GTEST_SKIP() << "the build found no nvcc";
    ptx_ << file.rdbuf();
  }
  Words launch(const std::string& name, unsigned threads, const Words& data, unsigned blocks = 1) {
    return run_kernel(ptx_.str(), name, threads, blocks, data);
  }

 private:
  std::ostringstream ptx_;
};
INSTANTIATE_TEST_SUITE_P(Nvcc, CompiledKernels, testing::Values("O3", "G"),
                         [](const auto& flag) { return flag.param; });

TEST_P(CompiledKernels, CubSortsABlock) {
  Words keys = tabulate(512, [](u32 i) { return i * i * 2654435761U; });
  const Words sorted = launch("sort", 128, keys);
  std::ranges::sort(keys);
  EXPECT_EQ(sorted, keys);
}

TEST_P(CompiledKernels, AScanLooksBackAtBlocksThatStartLater) {
  Words values = tabulate(128 * 6, [](u32 i) { return i % 17; });
  const Words sums = launch("chained_scan", 128, values, 6);
  std::partial_sum(values.begin(), values.end(), values.begin());
  EXPECT_EQ(sums, values);
}

TEST_P(CompiledKernels, CoalescedGroupsAreTheLanesOfABranch) {
  EXPECT_EQ(launch("sum_by_parity", 7, {1, 2, 5, 7, 4, 9, 6}), (Words{22, 3, 22, 22, 3, 22, 3}));
}

TEST_P(CompiledKernels, ABarrierWaitsForAnAsynchronousCopy) {
  EXPECT_EQ(launch("reverse_through_barrier", 128, tabulate(128, [](u32 i) { return i; })),
            tabulate(128, [](u32 i) { return 127 - i; }));
}

TEST_P(CompiledKernels, VirtualFunctionsRecurseOnTheHeap) {
  EXPECT_EQ(launch("collatz", 5, {1, 2, 3, 7, 27}), (Words{0, 1, 7, 16, 111}));
}

TEST_P(CompiledKernels, TheMathLibraryAgreesWithTheHosts) {
  const Words inputs = tabulate(64, [](u32 i) { return std::bit_cast<u32>(0.37F * (i + 1)); });
  const Words results = launch("mathematics", 64, inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double x = std::bit_cast<float>(inputs[i]);
    EXPECT_NEAR(std::bit_cast<float>(results[i]),
                std::sin(x * 1e12) + std::pow(x, 0.3) + std::log(x) / std::sqrt(x) + std::erf(x) +
                    std::exp(-x) + std::cbrt(x),
                1e-6)
        << x;
  }
}

}  // namespace
}  // namespace simgpu::interp::test
