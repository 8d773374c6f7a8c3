// Texts that would cost time or memory out of all proportion, and what the fuzzer has found.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

// `text` many times, with each ? replaced by the number of its copy.
std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int copy = 0; copy < count; ++copy) {
    std::string_view rest = text;
    for (std::size_t at; (at = rest.find('?')) != rest.npos; rest.remove_prefix(at + 1)) {
      all += fmt::format("{}{}", rest.substr(0, at), copy);
    }
    all += rest;
  }
  return all;
}

std::string error_of(std::string_view declarations) {
  const std::string text = fmt::format("{}{}", kHeader, declarations);
  const auto module = read_module(text);
  if (!module) return module.error().message;
  const auto result = lower_module(*module, {50, {8, 8}});
  return result ? "" : result.error().message;
}

std::optional<Refusal> refusal_of(std::string_view body) {
  return lowered(fmt::format("{}{}", kHeader, kernel("k", body)), 50).kernels.at(0).refusal;
}

#ifdef __SANITIZE_THREAD__
#define SKIP_IF_MEMORY_IS_DEAR() GTEST_SKIP() << "TSan would take several gigabytes"
#else
#define SKIP_IF_MEMORY_IS_DEAR()
#endif

TEST(PtxLimits, TextOverAGibibyteIsNotRead) {
  SKIP_IF_MEMORY_IS_DEAR();
  EXPECT_EQ(read_module(std::string((1 << 30) + 1, ' ')).error().message,
            "the PTX is longer than 1024 MiB");
}

TEST(PtxLimits, NamesAndParametersAreCounted) {
  EXPECT_EQ(error_of(fmt::format(".shared .u8 last{};", repeated(",v?", 1 << 20))),
            "line 4: the module declares more than 1048576 names");
  const auto function = [](int parameters) {
    return fmt::format(".func f({}.param .u8 last);", repeated(".param .u8 p?,", parameters - 1));
  };
  EXPECT_EQ(error_of(function(32768)), "");
  EXPECT_EQ(error_of(function(32769)), "line 4: a function has more than 32768 parameters");
}

TEST(PtxLimits, BillionsOfRegistersOrElementsCostNothing) {
  EXPECT_FALSE(
      refusal_of(".reg .b32 %x<4000000000>; .local .b8 big[1000000000000];"
                 "dp4a.s32.s32 %x3999999999, %x1, %x2, %x3;"));
  EXPECT_THAT(error_of(".global .u8 big[2000000][2000000];"), HasSubstr("2^40 elements"));
}

TEST(PtxLimits, LoweringStopsOnceTheResultHasGrownTooMuch) {
  SKIP_IF_MEMORY_IS_DEAR();
  // Each becomes over a kilobyte.
  const std::string_view conversion = "cvt.rn.satfinite.relu.e4m3x2.f16x2 %h0, %r1;";
  EXPECT_EQ(error_of(kernel("k", repeated(conversion, 10'000))), "");
  EXPECT_EQ(error_of(kernel("k", repeated(conversion, 300'000))),
            "lowering it would add more than 256 MiB of PTX");
}

TEST(PtxLimits, AReplacementThatDoublesAtEachStepIsRefused) {
  const auto refusal =
      refusal_of(fmt::format("add.f32x2.f32{} %d0, %d1, %d2;", repeated("x2", 22)));
  ASSERT_TRUE(refusal);
  EXPECT_EQ(refusal->reason, "this form of it has no replacement");
}

TEST(PtxLimits, ALongInstructionIsRefusedAndQuotedInPart) {
  EXPECT_THAT(refusal_of(fmt::format("dp4a.s32.s32 %r0{};", repeated(", %r1", 4000)))->reason,
              HasSubstr("longer than 16384 bytes"));
  EXPECT_THAT(refusal_of(fmt::format("wgmma{};", repeated(".x", 4000)))->instruction, SizeIs(256));
}

TEST(PtxLimits, HelperFunctionsAreCounted) {
  const std::string_view product = "mma.sync.m8n8k4.x?.f64.f64.f64.f64 {a,b}, {c}, {d}, {a,b};";
  EXPECT_FALSE(refusal_of(repeated(product, 40)));
  EXPECT_THAT(refusal_of(repeated(product, 1025))->reason, HasSubstr("more than 1024 forms"));
}

TEST(PtxLimits, TheCheckOfWarpsGivesUpAloud) {
  // Each function calls the one before it twice.
  const auto refusal_with = [](int depth) {
    std::string text = fmt::format("{}.func f0() {{ bar.warp.sync -1; }}", kHeader);
    for (int i = 1; i <= depth; ++i)
      text += fmt::format(".func f{}() {{ call f{}; call f{}; }}", i, i - 1, i - 1);
    return lowered(text + kernel("k", fmt::format("call f{};", depth)), 60).kernels.at(0).refusal;
  };
  EXPECT_FALSE(refusal_with(10));
  EXPECT_THAT(refusal_with(40)->reason, HasSubstr("too large to check"));
}

// Looking at the chain anew for each kernel would take an hour.
TEST(PtxLimits, ManyKernelsMayShareManyFunctions) {
  constexpr int kCount = 30'000;
  std::string text = fmt::format("{}.func f0() {{ ret; }}", kHeader);
  for (int i = 1; i <= kCount; ++i) text += fmt::format(".func f{}() {{ call f{}; }}", i, i - 1);
  text += repeated(fmt::format(".entry k?(.param .u8 p) {{ call f{}; }}", kCount), kCount);
  const Lowered result = lowered(text, 70);
  ASSERT_THAT(result.kernels, SizeIs(kCount));
  EXPECT_TRUE(result.kernels.back().stub);
}

// UBSan saw a null pointer given to memmem.
TEST(PtxFindings, AVariableHasNoBodyToSurvey) {
  EXPECT_EQ(
      error_of(fmt::format(".shared .u32 tile;{}", kernel("k", "ld.shared.u32 %r0, [tile];"))), "");
}

// The first was read and the second checked, which divided by zero.
TEST(PtxFindings, AWmmaWithTwoShapesIsRefused) {
  for (const char* body : {"wmma.load.c.sync.row.m32n8.m32n8k16.f32 {%r0}, [%d0];",
                           "wmma.mma.sync.row.row.m8n0k0.m16n16k16.f32.f32 {a}, {b}, {c}, {d};"}) {
    EXPECT_THAT(refusal_of(body)->reason, HasSubstr("no such shape"));
  }
}

TEST(PtxFindings, TheHeaderEndsAtANulAsTheModuleDoes) {
  using namespace std::string_view_literals;
  EXPECT_EQ(read_header(".version 8.8 .target sm_80\0junk"sv)->target.sm, 80);
  EXPECT_FALSE(read_header(".version 8.8 /* \0 */ .target sm_80"sv));
}

}  // namespace
}  // namespace gpushim::ptx
