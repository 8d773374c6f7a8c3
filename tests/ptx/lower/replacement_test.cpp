#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "ptx/header.hpp"
#include "ptx/support.hpp"
#include "simulation.hpp"

namespace gpushim::cases {
namespace {

struct Family {
  const char* name;
  Recipes (*recipes)();
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }

class Replacements : public testing::TestWithParam<Family> {};

TEST_P(Replacements, AgreeWithTheModelNativelyAndLowered) {
  for (const Recipe& recipe : GetParam().recipes()) expect_right_everywhere(recipe);
}

TEST_P(Replacements, HaveJudgesThatRejectTheOutputOfAKernelThatDidNothing) {
  for (const Recipe& recipe : GetParam().recipes()) {
    const Case c = recipe.make();
    EXPECT_NE(c.check(Bytes(c.output_size)), "") << c.name;
  }
}

// Modules of one kernel each, compiled together since ptxas is slow to start.
void expect_valid(const std::vector<std::string>& modules) {
  std::map<std::string, std::string> kernels_by_header;
  int count = 0;
  for (const std::string& text : modules) {
    const std::size_t kernel = text.find(".visible");
    if (kernel == text.npos) continue;
    kernels_by_header[text.substr(0, kernel)] +=
        replaced(text.substr(kernel), " run(", fmt::format(" run{}(", count++));
  }
  EXPECT_GT(count, 0);
  for (const auto& [text, kernels] : kernels_by_header) {
    const ptx::Header header = *ptx::read_header(text);
    if (header.version > Version{8, 8}) continue;  // the newest that ptxas 12.9 reads
    EXPECT_EQ(ptx::ptxas_errors("12.9", text + kernels, header.target, {"-O0"}), "") << text;
  }
}

// The interpreter checks no types, so a case could pass there and fail to load on a GPU.
TEST_P(Replacements, AreAcceptedByPtxasNativelyAndLowered) {
  SKIP_WITHOUT_PTXAS();
  std::vector<std::string> modules;
  for (const Recipe& recipe : GetParam().recipes()) {
    const std::string text = recipe.make().ptx;
    modules.push_back(text);
    modules.push_back(ptx::lowered(text, 50).text);
    modules.push_back(ptx::lowered(text, 80, {7, 0}).text);
  }
  expect_valid(modules);
}

INSTANTIATE_TEST_SUITE_P(, Replacements,
                         testing::Values(Family{"conversions", conversions},
                                         Family{"arithmetic", arithmetic},
                                         Family{"comparisons", comparisons},
                                         Family{"integers", integers}, Family{"accesses", accesses},
                                         Family{"atomics", atomics}, Family{"barriers", barriers},
                                         Family{"warps", warps}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpushim::cases
