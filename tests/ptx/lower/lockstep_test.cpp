// Code for sm_70 and later on GPUs that run one side of a branch at a time. What it gives on a
// simulated Turing is what it must give, lowered, on a simulated Pascal.
#include <fstream>
#include <random>
#include <sstream>

#include "ptx/support.hpp"
#include "simgpu/interp/device.hpp"

namespace gpushim::cases {
namespace {

using simgpu::interp::test::Words;
using testing::HasSubstr;

// Nothing if it faults or hangs.
std::optional<Words> words_after(const std::string& text, const std::string& kernel, int sm) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
  Words words(512);
  std::generate_n(words.begin(), 64, std::ref(random));
  try {
    return simgpu::interp::test::run_kernel(text, kernel, 64, 1, words, sm);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

// The parameter is the flag that nvcc was given for lockstep_kernels.cu.
class LockstepKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::ifstream file(
        fmt::format("{}/tests/ptx/lower/lockstep-{}.ptx", GPUSHIM_BUILD, GetParam()));
    if (!file) GTEST_SKIP() << "the build found no nvcc";
    text_ = (std::ostringstream() << file.rdbuf()).str();
    pascal_ = ptx::lowered(text_, 61);
  }

  std::vector<ptx::Outcome> kernels(std::string_view prefix) const {
    std::vector<ptx::Outcome> found = pascal_.kernels;
    std::erase_if(found, [&](const ptx::Outcome& one) { return !one.name.starts_with(prefix); });
    EXPECT_GT(found.size(), 5);
    return found;
  }

  void expect_turings_words(const ptx::Outcome& kernel) const {
    const auto expected = words_after(text_, kernel.name, 75);
    ASSERT_TRUE(expected) << kernel.name;
    ASSERT_FALSE(kernel.refusal) << kernel.name << ": " << kernel.refusal->reason;
    EXPECT_EQ(words_after(pascal_.text, kernel.name, 61), expected) << kernel.name;
  }

  void expect_a_fault_as_written(const ptx::Outcome& kernel) const {
    const auto expected = words_after(text_, kernel.name, 75);
    ASSERT_TRUE(expected) << kernel.name;
    EXPECT_NE(words_after(text_, kernel.name, 61), expected) << kernel.name;
  }

  std::string text_;
  ptx::Lowered pascal_;
};
INSTANTIATE_TEST_SUITE_P(Nvcc, LockstepKernels, testing::Values("O3", "G"),
                         [](const auto& flag) { return flag.param; });

TEST_P(LockstepKernels, LanesMeetFromDifferentPlacesUnlessItIsInACallee) {
  for (const ptx::Outcome& kernel : kernels("meets")) {
    expect_a_fault_as_written(kernel);
    const bool in_callee = GetParam() == "G" || kernel.name == "meets_from_two_callers";
    if (in_callee && kernel.refusal) {
      EXPECT_THAT(kernel.refusal->reason, HasSubstr("different branches, callers or iterations"));
    } else {
      expect_turings_words(kernel);
    }
  }
}

TEST_P(LockstepKernels, AWaitWithinAWarpIsRefused) {
  for (const ptx::Outcome& kernel : kernels("waits")) {
    if (GetParam() == "O3") expect_a_fault_as_written(kernel);  // a hang in calls takes seconds
    ASSERT_TRUE(kernel.refusal) << kernel.name;
    EXPECT_THAT(kernel.refusal->reason, HasSubstr("cannot wait for each other"));
  }
}

TEST_P(LockstepKernels, TheUsualGuardsAreSeenThrough) {
  for (const ptx::Outcome& kernel : kernels("safe")) {
    expect_turings_words(kernel);
    EXPECT_THAT(kernel.slow, testing::IsEmpty()) << kernel.name;
  }
}

TEST_P(LockstepKernels, AreAcceptedByPtxas) {
  SKIP_WITHOUT_PTXAS();
  EXPECT_EQ(ptx::ptxas_errors("12.9", pascal_.text, pascal_.target), "");
}

// Kernels of nested branches, loops, early exits and calls around warp-level instructions. Their
// conditions are chosen so that about half of the branches are uniform, many of them not plainly.
class BranchyKernel {
 public:
  explicit BranchyKernel(unsigned seed) : random_(seed) {}

  std::string text() {
    const std::string body = statements(0, "");
    return fmt::format(R"({}
      .func (.reg .b32 votes) vote(.reg .b32 x) {{
        .reg .pred p; setp.gt.s32 p, x, 0; vote.sync.ballot.b32 votes, p, -1;
      }}
      .entry k(.param .u64 words) {{
        .reg .pred p, q; .reg .b32 tid, sum, t, mask, v<4>, count<4>; .reg .b64 base, own;
        .local .b32 slot;
        ld.param.u64 base, [words]; mov.u32 tid, %tid.x; mad.wide.u32 own, tid, 4, base;
        ld.global.u32 sum, [own]; ld.global.u32 v0, [base]; ld.global.u32 v1, [base+4];
        mov.u32 v2, tid; mov.u32 v3, 0; st.local.u32 [slot], v0;{}end: st.global.u32 [own+512], sum; ret; }})",
                       ptx::kHeader, body);
  }

 private:
  std::string pick(std::initializer_list<std::string> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  std::string variable() { return fmt::format("v{}", random_() % 4); }
  std::string number() {
    return pick(
        {"1", "2", "3", "5", "8", "16", "24", "31", "32", "48", "-16", "-32", "1103515245"});
  }

  std::string assignment() {
    const std::string to = variable();
    const std::string from = variable();
    const std::string by = number();
    const std::string operation = pick(
        {"add.u32", "sub.u32", "and.b32", "or.b32", "xor.b32", "mul.lo.u32", "div.s32", "rem.u32"});
    const std::string shift = pick({"shr.u32", "shr.s32", "shl.b32"});
    return pick({fmt::format("{} {}, {}, {};", operation, to, from, by),
                 fmt::format("add.u32 {}, {}, {};", to, to, from),
                 fmt::format("{} {}, {}, {};", shift, to, from, pick({"1", "4", "5"})),
                 fmt::format("mov.u32 {}, {};", to, pick({"tid", "%laneid", by})),
                 fmt::format("st.local.u32 [slot], {};", from),
                 fmt::format("ld.local.u32 {}, [slot];", to)});
  }

  std::string condition() {
    const std::string value = variable();
    const std::string comparison =
        pick({"lt.u32", "lt.s32", "ge.u32", "gt.s32", "eq.u32", "ne.u32"});
    return pick({fmt::format("and.b32 t, {}, {}; setp.eq.u32 p, t, 0;", value, number()),
                 fmt::format("setp.{} p, {}, {};", comparison, value, number()),
                 fmt::format("setp.{} p, {}, {};", comparison, value, variable())});
  }

  std::string meeting() {
    const std::string mask = pick({"mov.b32 mask, -1;", "mov.b32 mask, -1;", "mov.b32 mask, -1;",
                                   "and.b32 mask, tid, 16; shl.b32 mask, 0xffff, mask;"});
    return fmt::format("{}setp.gt.s32 q, sum, 0;{}mad.lo.u32 sum, sum, 1000003, t;", mask,
                       pick({"vote.sync.ballot.b32 t, q, mask;", "vote.sync.ballot.b32 t, q, mask;",
                             "vote.sync.ballot.b32 t, !q, mask;",
                             "redux.sync.add.u32 t, sum, mask;", "call (t), vote, (sum);"}));
  }

  std::string statements(int depth, const std::string& loop) {
    std::string text;
    for (int left = 1 + random_() % 4; left > 0; --left) {
      const std::string label = fmt::format("L{}", labels_++);
      const unsigned kind = random_() % (depth < 3 ? 10 : 7);
      if (kind < 4) text += assignment();
      if (kind == 4 || kind == 5) text += meeting();
      if (kind >= 6 && kind < 9) text += condition();
      if (kind == 6)
        text += loop.empty() ? pick({"@p bra end;", "@p ret;"})
                             : fmt::format("@p bra {}{}", loop, pick({"next;", "done;"}));
      if (kind == 7 || kind == 8) {
        text += fmt::format("@p bra {}else;{}bra {}done;{}else:", label,
                            statements(depth + 1, loop), label, label);
        text += fmt::format("{}{}done:", kind == 8 ? statements(depth + 1, loop) : "", label);
      }
      if (kind == 9) {
        const std::string count = fmt::format("count{}", depth);
        text += fmt::format("and.b32 {}, {}, 3;{}:", count, variable(), label);
        text += fmt::format("{}{}next: sub.s32 {}, {}, 1; setp.ge.s32 p, {}, 0; @p bra {};{}done:",
                            statements(depth + 1, label), label, count, count, count, label, label);
      }
    }
    if (depth == 0) text += meeting();
    return text + '\n';
  }

  std::mt19937 random_;
  int labels_ = 0;
};

TEST(BranchyKernels, GiveTuringsWordsOnPascalOrAreRefused) {
  const char* wanted = std::getenv("LOCKSTEP_SEEDS");
  const int seeds = parse_number<int>(wanted != nullptr ? wanted : "").value_or(1500);
  int untouched = 0;
  int mended = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const std::string text = BranchyKernel(seed).text();
    const auto expected = words_after(text, "k", 120);
    const ptx::Lowered pascal = ptx::lowered(text, 61);
    if (!expected || pascal.kernels[0].refusal) continue;
    ASSERT_EQ(words_after(pascal.text, "k", 61), expected) << "seed " << seed << '\n' << text;
    untouched += pascal.kernels[0].slow.empty();
    mended += words_after(text, "k", 61) != expected;
  }
  EXPECT_GT(untouched, seeds / 2);
  EXPECT_GT(mended, seeds / 200);
}

}  // namespace
}  // namespace gpushim::cases
