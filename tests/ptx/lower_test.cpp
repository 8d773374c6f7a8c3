#include "ptx/lower.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "ptx/scanner.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

std::string text_for(int sm, std::string_view body, Version max_ptx = {8, 8}) {
  return lowered(fmt::format("{}{}", kHeader, kernel("k", body)), sm, max_ptx).text;
}

// The opcodes that replace `body`, separated by spaces.
std::string opcodes_for(int sm, std::string_view body, Version max_ptx = {8, 8}) {
  const std::string text = text_for(sm, body, max_ptx);
  Scanner scanner(std::string_view(text).substr(text.find('{')));
  std::vector<std::string> opcodes;
  for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
    if (s.kind == Statement::Kind::kInstruction && s.opcode != "ret")
      opcodes.emplace_back(s.opcode);
  }
  return join(opcodes, " ");
}

std::string header_for(std::string_view version, std::string_view target, int sm, Version ptx) {
  const Lowered result = lowered(fmt::format(".version {} .target {}", version, target), sm, ptx);
  const std::string expected =
      fmt::format(".version {}\n.target {}", result.version.text(), result.target.text());
  EXPECT_THAT(result.text, StartsWith(expected));
  return fmt::format("{} {}", result.version.text(), result.target.text());
}

TEST(PtxLower, TheHeaderFitsTheGpuAndTheDriver) {
  EXPECT_EQ(header_for("9.0", "sm_90", 70, {9, 0}), "8.8 sm_70");
  EXPECT_EQ(header_for("9.0", "sm_90", 75, {9, 2}), "9.0 sm_75");
  EXPECT_EQ(header_for("8.8", "sm_120", 86, {8, 0}), "8.0 sm_86");
  EXPECT_EQ(header_for("8.8", "sm_120", 89, {7, 4}), "7.4 sm_87");
  EXPECT_EQ(header_for("6.0", "sm_30", 120, {9, 0}), "7.8 sm_50");
  EXPECT_EQ(header_for("6.0", "sm_70", 120, {9, 0}), "8.7 sm_120");
  EXPECT_EQ(header_for("8.8", "sm_120", 110, {8, 8}), "8.8 sm_101");
}

TEST(PtxLower, ALockedTargetIsKeptOnlyWithinItsFamily) {
  EXPECT_EQ(header_for("8.8", "sm_90a", 90, {8, 0}), "8.0 sm_90a");
  EXPECT_EQ(header_for("8.8", "sm_90a", 120, {8, 8}), "8.8 sm_120");
  EXPECT_EQ(header_for("8.7", "sm_120a", 121, {8, 8}), "8.8 sm_121a");
  EXPECT_EQ(header_for("8.8", "sm_100f", 120, {8, 8}), "8.8 sm_120");
}

TEST(PtxLower, TargetsOutOfRangeAreNamed) {
  const auto module = read_module(kHeader);
  EXPECT_EQ(lower_module(*module, {35, {8, 0}}).error().message,
            "sm_35 is too old: PTX can be lowered to sm_50 and later");
  EXPECT_THAT(lower_module(*module, {60, {6, 0}}).error().message, HasSubstr("needs PTX 6.3"));
}

TEST(PtxLower, WhatTheGpuHasAndWhatIsUnknownAreCopied) {
  const std::string_view body =
      "dp4a.s32.s32  %r0,%r1,%r2,%r3; // why\n@%p0 teleport.now {%r0}, [%d0];";
  EXPECT_THAT(text_for(61, body), HasSubstr(body));
}

TEST(PtxLower, OrderIsKeptWithFencesOnTheRightSide) {
  EXPECT_EQ(opcodes_for(60, "ld.acquire.gpu.global.u32 %r0, [%d0];"),
            "ld.volatile.global.u32 membar.gl");
  EXPECT_EQ(opcodes_for(60, "st.release.sys.u32 [%d0], 1;"), "membar.sys st.volatile.u32");
  EXPECT_EQ(opcodes_for(60, "atom.acq_rel.cta.add.u32 %r0, [%d0], 1;"),
            "membar.cta atom.cta.add.u32 membar.cta");
  EXPECT_EQ(opcodes_for(60, "fence.acquire.cluster;"), "membar.gl");
  EXPECT_EQ(opcodes_for(80, "ld.acquire.cluster.u32 %r0, [%d0];"), "ld.acquire.gpu.u32");
}

// The interpreter runs these the same with and without their replacement.
TEST(PtxLower, WhatOnlyTimingOrANewerDriverWouldShow) {
  EXPECT_EQ(opcodes_for(60, "nanosleep.u32 8;"), "membar.cta");
  EXPECT_EQ(opcodes_for(90, "ld.volatile.local.u32 %r0, [%d0];"), "ld.local.u32");
  EXPECT_EQ(opcodes_for(60, "fence.proxy.alias;"), "membar.proxy.alias");
  EXPECT_EQ(opcodes_for(75, "prefetch.global.L2::evict_last [%d0];"), "prefetch.global.L2");
  EXPECT_EQ(opcodes_for(75, "createpolicy.fractional.L2::evict_last.b64 %d0;"), "mov.b64");
  EXPECT_EQ(opcodes_for(75, "cp.async.mbarrier.arrive.b64 [%d0];"), "membar.cta");
  EXPECT_THAT(text_for(89, "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%r1};"),
              HasSubstr("bar.warp.sync -1;\n}"));
  EXPECT_THAT(opcodes_for(60, "wmma.load.c.sync.aligned.row.m8n8k4.f64 {%fd0,%fd1}, [%d0];"),
              StartsWith("bar.warp.sync"));
  EXPECT_EQ(opcodes_for(75, "bar.cta.sync 0;", {7, 0}), "bar.sync");
  EXPECT_EQ(
      opcodes_for(90, "fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;",
                  {8, 0}),
      "fence.proxy.async fence.acq_rel.cluster");
}

// Before sm_70 a ballot also counts other groups at the same instruction. The interpreter's does
// not.
TEST(PtxLower, ABallotIsCutDownToItsMembers) {
  for (const char* body : {"redux.sync.add.u32 %r0, %r1, %r2;", "redux.sync.min.f32 %f0, %f1, %r2;",
                           "match.any.sync.b32 %r0, %r1, %r2;", "match.all.sync.b32 %r0, %r1, %r2;",
                           "match.all.sync.b64 %r0, %d1, %r2;", "elect.sync %r0|%p0, %r2;"}) {
    const std::string text = opcodes_for(60, body);
    const std::vector<std::string_view> opcodes = split(text, ' ');
    ASSERT_THAT(text, HasSubstr("vote.sync.ballot"));
    for (std::size_t i = 0; i + 1 < opcodes.size(); ++i) {
      if (opcodes[i] == "vote.sync.ballot.b32") EXPECT_EQ(opcodes[i + 1], "and.b32") << body;
    }
  }
}

TEST(PtxLower, EveryCompareAndSwapIsTriedAgainWhenItLoses) {
  for (const char* type : {"f16x2 [%d0], {%r0,%r1};", "f16 [%d0], {%h0,%h1};"}) {
    EXPECT_THAT(opcodes_for(60, fmt::format("red.global.max.noftz.v2.{}", type)),
                testing::EndsWith("atom.global.cas.b32 setp.ne.b32 bra"));
  }
}

TEST(PtxLower, AGuardCoversTheWholeReplacement) {
  EXPECT_THAT(text_for(60, "@!%p1 fence.sc.cta;"), HasSubstr("@!%p1 membar.cta;"));
  EXPECT_THAT(
      text_for(60, "@!%p1 st.release.cta.u32 [%d0], 1;"),
      HasSubstr("@%p1 bra %g0L_guard;\nmembar.cta;\nst.volatile.u32 [%d0], 1;\n%g0L_guard:"));
}

TEST(PtxLower, AnAddressSurvivesTheLoadThatOverwritesIt) {
  EXPECT_THAT(text_for(90, "ld.global.v4.u64 {%d0,%d1,%d2,%d3}, [%d0+8];"),
              HasSubstr("mov.b64 %g0d_0, %d0;\nld.global.v2.u64 {%d0,%d1}, [%g0d_0+8];\n"
                        "ld.global.v2.u64 {%d2,%d3}, [%g0d_0+24];"));
}

TEST(PtxLower, OneInstructionIsReplacedAnewForOtherWidthsAndAliases) {
  const std::string copy = "cp.async.ca.shared.global [%r0], [%d0], 4, x;";
  EXPECT_EQ(opcodes_for(75, fmt::format("{{ .reg .b32 x; {}}} {{ .reg .pred x; {}}}", copy, copy)),
            fmt::format("{} {}", opcodes_for(75, ".reg .b32 x;" + copy),
                        opcodes_for(75, ".reg .pred x;" + copy)));
  EXPECT_THAT(text_for(60, "szext.wrap.u32 %r1, %r2, %r3; szext.wrap.u32 %r4, %r4, %r5;"),
              HasSubstr("mov.b32 %g0r_0, %r4;\nand.b32 %g0r_width, %r5, 31;"));
}

TEST(PtxLower, ScratchRegistersNeverHideAnOperand) {
  EXPECT_THAT(text_for(60, ".reg .b32 %g0r_bits; cvt.rn.bf16.f32 %h0, %g0r_bits;"),
              HasSubstr("mov.b32 %g1r_bits, %g0r_bits;"));
}

const std::string kOldShuffleAndVotes =
    kernel("k",
           "shfl.down.b32 %r0|%p0, %r0, 1, 31; @%p0 vote.any.pred %p0, !%p0;"
           "vote.ballot.b32 %r0, %p1;");

// NVIDIA's Volta tuning guide: a compute_60 target opts in to Pascal's thread scheduling.
TEST(PtxLower, CodeFromBeforeVoltaKeepsItsTargetAndSoItsLockstep) {
  SKIP_WITHOUT_PTXAS();
  for (const auto& [source, kept] : {std::pair(30, 50), {52, 52}, {61, 61}}) {
    const std::string text =
        fmt::format(".version 5.0 .target sm_{} .address_size 64\n{}", source, kOldShuffleAndVotes);
    for (const int sm : {70, 120}) {
      const Lowered result = lowered(text, sm);
      EXPECT_THAT(result.text, HasSubstr(fmt::format(".target sm_{}\n", kept)));
      EXPECT_EQ(ptxas_errors("12.9", result.text, {sm}), "");
    }
  }
}

TEST(PtxLower, OldShufflesAndVotesInCodeForVoltaGetAMask) {
  SKIP_WITHOUT_PTXAS();
  const std::string text =
      fmt::format(".version 6.0 .target sm_70 .address_size 64\n{}", kOldShuffleAndVotes);
  for (const int sm : {60, 70, 120}) {
    const Lowered result = lowered(text, sm);
    EXPECT_EQ(ptxas_errors("12.9", result.text, result.target), "");
    EXPECT_EQ(result.text.find(".sync") != std::string::npos, sm >= 70);
  }
}

TEST(PtxLower, NewerTuningDirectivesAreDropped) {
  SKIP_WITHOUT_PTXAS();
  const Lowered result = lowered(R"(.version 9.0 .target sm_90a .address_size 64
    .func f() .abi_preserve 8 .abi_preserve_control 4 { ret; }
    .entry k() .maxntid 128 .maxclusterrank 4 {
      .pragma "enable_smem_spilling"; .pragma "nounroll", "frequency 32";
      setmaxnreg.dec.sync.aligned.u32 40; call f; ret; })",
                                 80, {8, 0});
  EXPECT_EQ(ptxas_errors("12.0", result.text, result.target), "");
  EXPECT_THAT(result.text, HasSubstr(".maxntid 128"));
  EXPECT_THAT(result.text, HasSubstr(".pragma \"nounroll\";"));
}

TEST(PtxLower, ReportsGriddepcontrolOnlyWhereItWasRemoved) {
  const std::string text = fmt::format("{}.func f() {{ griddepcontrol.wait; ret; }}{}{}", kHeader,
                                       kernel("waits", "call f;"), kernel("plain", ""));
  EXPECT_TRUE(lowered(text, 89).kernels[0].griddepcontrol_removed);
  EXPECT_FALSE(lowered(text, 89).kernels[1].griddepcontrol_removed);
  EXPECT_FALSE(lowered(text, 90).kernels[0].griddepcontrol_removed);
}

TEST(PtxLower, ReportsSlowEmulationThroughCalls) {
  const std::string text = fmt::format(
      "{}.func f(.reg .b32 x) {{ match.any.sync.b32 x, x, -1; ret; }}{}{}", kHeader,
      kernel("slow", "call f, (1); mbarrier.arrive.b64 _, [%d0];"), kernel("plain", ""));
  EXPECT_THAT(lowered(text, 60).kernels[0].slow, ElementsAre("match.any", "mbarrier"));
  EXPECT_THAT(lowered(text, 70).kernels[0].slow, ElementsAre("mbarrier"));
  EXPECT_THAT(lowered(text, 60).kernels[1].slow, ElementsAre());
}

TEST(PtxLower, AWholeModuleKeepsWhatALinkerMayWant) {
  SKIP_WITHOUT_PTXAS();
  const Lowered result = lowered(fmt::format(R"({}
    .extern .func elsewhere(); .extern .global .u32 theirs; .visible .global .u32 ours;
    .weak .func inlined() {{ ret; }} .func hidden() {{ ret; }}
    .visible .func clustered() {{ barrier.cluster.arrive; ret; }}
    .global .u64 table = clustered;)",
                                             kHeader),
                                 70);
  EXPECT_EQ(ptxas_errors("12.9", result.text, result.target, {"-c"}), "");
  for (const char* name : {"elsewhere", "theirs", "ours", "inlined"}) {
    EXPECT_THAT(result.text, HasSubstr(name));
  }
  EXPECT_THAT(result.text, Not(HasSubstr("hidden")));
  EXPECT_THAT(result.refused_symbols,
              ElementsAre(Field(&Outcome::name, "clustered"), Field(&Outcome::name, "table")));
}

}  // namespace
}  // namespace gpushim::ptx
