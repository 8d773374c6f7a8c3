// What the lifter makes of listings that ptxas seldom or never writes. ../oracle runs the rest.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "sass/lift.hpp"

namespace gpushim::sass {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// A kernel with one pointer. Its instructions end with semicolons, and are 16 bytes apart. Before
// Volta they are at 0x8, 0x10, 0x18, 0x28 and so on.
struct Case {
  explicit Case(std::string_view instructions, int sm = 75) : module{.arch = {sm}} {
    for (const std::string_view one : split(instructions, ';')) {
      if (is_schedule(sm, bytes.size())) bytes.append(instruction_bytes(sm), '\0');
      listing += fmt::format("  /*{:04x}*/  {} ;\n", bytes.size(), trim(one));
      bytes.append(instruction_bytes(sm), '\0');
    }
    if (is_before_volta(sm)) bytes.resize((bytes.size() + 31) / 32 * 32);
    module.kernels = {{.name = "k",
                       .code = {Bytes(bytes)},
                       .parameters = {{.offset = 0, .size = 8}},
                       .parameters_at = is_before_volta(sm) ? 0x140U : 0x160U}};
  }

  // The PTX, or why there is none.
  std::string lifted(const Part& part = {{0}}) const {
    const Lifted result = *lift(module, part, [&](std::string_view) { return listing; });
    const auto& refusal = result.kernels.at(0).refusal;
    EXPECT_EQ(refusal.has_value(), result.ptx.find(".entry") == std::string::npos);
    return refusal ? refusal->instruction + ": " + refusal->reason : result.ptx;
  }

  std::string bytes;
  std::string listing;
  Module module;
};

std::string lifted(std::string_view instructions, int sm = 75) {
  return Case(instructions, sm).lifted();
}

TEST(Lifting, RefusesWhatIsNotInTheTableByName) {
  EXPECT_EQ(lifted("TEX.B.LL R0, R1; EXIT;"), "TEX.B.LL: lifting does not know this instruction");
  EXPECT_EQ(lifted("FADD.ODD R0, R1, R2; EXIT;"),
            "FADD.ODD: lifting does not know this instruction");
  for (const char* odd :
       {"MOV R0, -R1", "MOV R0, R1.H0_H0", "MOV R0", "MOV R0, R1, R2", "MOV P0, R1"})
    EXPECT_EQ(lifted(fmt::format("{}; EXIT;", odd)), "MOV: lifting does not know these operands");
}

TEST(LiftingFindings, RefuseWhatPtxCannotSayOrPtxasHasDamaged) {
  for (const char* odd : {"F2I.FTZ.F16.NTZ R0, R1", "FRND.F16.FTZ R0, R1",
                          "UPLOP3.LUT UP0, UP1, UPT, !UPT, UP0, 0x80, 0x0"})
    EXPECT_THAT(lifted(fmt::format("{}; EXIT;", odd)), HasSubstr("does not know these operands"));
}

TEST(LiftingFindings, WriteNoLop3SinceItCanCrashPtxas) {
  const std::string text = lifted(
      "S2R R0, SR_TID.X; S2R R1, SR_TID.Y; LOP3.LUT P0, RZ, R0, 0x3, R1, 0xf8, !PT; @P0 STS [RZ], "
      "R0; EXIT;");
  EXPECT_THAT(text, HasSubstr("or.b32"));
  EXPECT_THAT(text, Not(HasSubstr("lop3")));
}

TEST(Lifting, RefusesAnUnknownConstantOnlyIfItIsUsed) {
  EXPECT_THAT(lifted("MOV R0, c[0x0][0x7c]; EXIT;"), HasSubstr(".entry"));
  for (const char* place :
       {"c[0x0][0x7c]", "c[0x0][0x168]", "c[0x2][0x0]", "c[0x3][0x0]", "c[0x5][0x0]"}) {
    EXPECT_THAT(lifted(fmt::format("MOV R0, {}; STS [RZ], R0; EXIT;", place)),
                HasSubstr("lifting does not know what lies there"));
  }
}

TEST(Lifting, RefusesControlThatLeadsNowhere) {
  EXPECT_EQ(lifted("MOV R0, RZ;"), "machine code: the code runs past its end");
  EXPECT_EQ(lifted("BRA 0x900;"), "BRA: it leads out of the kernel");
  EXPECT_EQ(lifted("BRX R0 -0x10;"), "BRX: the cubin does not say where it can lead");
  Case recursive("CALL.REL.NOINC 0x20; EXIT; @P0 CALL.REL.NOINC 0x20; RET.REL.NODEC R20 0x0;");
  recursive.module.kernels[0].subroutines = {{0x20, "f"}};
  EXPECT_EQ(recursive.lifted(), "CALL.REL.NOINC: recursive calls are not lifted");
}

TEST(Lifting, RefusesAListingWithALineCutOffLostOrRepeated) {
  const std::string second = "  /*0010*/  STS [RZ], R0 ;\n";
  for (const std::string& damaged :
       {std::string("  /*0010*/  STS [RZ], R\n"), std::string(), second + second}) {
    Case one("MOV R0, 0x1; STS [RZ], R0; EXIT;");
    one.listing.replace(one.listing.find(second), second.size(), damaged);
    EXPECT_EQ(one.lifted(), "machine code: nvdisasm's listing of it is damaged");
  }
}

TEST(Lifting, RefusesAKernelThatWouldGetItsOwnCopyOfAVariable) {
  Case one("MOV R0, c[0x4][0x0]; STS [RZ], R0; EXIT;");
  one.module.variables = {{.name = "counter", .size = 4}};
  one.module.addresses.relocations[0] = {.type = 2, .symbol = "counter", .variable = 0};
  EXPECT_THAT(one.lifted({{0}, {0}}), HasSubstr(".visible .global .align 1 .b8 counter[4];"));
  EXPECT_EQ(one.lifted({{0}, {}}), "counter: the kernel reaches it in a way that was not foreseen");
}

TEST(LiftingFindings, ASizeThatNoGpuHasRefusesTheKernel) {
  Case one("MOV R0, c[0x4][0x0]; STS [RZ], R0; EXIT;");
  one.module.variables = {{.name = "counter", .size = std::uint64_t{1} << 54}};
  one.module.addresses.relocations[0] = {.type = 2, .symbol = "counter", .variable = 0};
  EXPECT_EQ(one.lifted({{0}, {0}}), ".global: counter is larger than any GPU's memory");
  one.module.kernels[0].shared_bytes = std::uint64_t{1} << 54;
  EXPECT_EQ(one.lifted({{0}, {0}}), ".shared: it has more than a kernel can declare");
}

TEST(Lifting, RefusesASharedAddressThatCountsFromTheWindow) {
  EXPECT_THAT(lifted("LOP3.LUT R0, R2, 0xffffff, RZ, 0xc0, !PT; STS [R0], RZ; EXIT;"),
              HasSubstr("cut out of a generic one"));
}

TEST(LiftingBeforeVolta, RefusesAPopWhoseDestinationIsNotCertain) {
  EXPECT_THAT(lifted("SSY 0x18; SYNC; EXIT;", 52), HasSubstr(".entry"));
  for (const char* code : {"SYNC; EXIT;", "PBK 0x18; SYNC; EXIT;", "SSY 0x900; SYNC; EXIT;",
                           "@P0 BRA 0x28; SSY 0x38; BRA 0x30; SSY 0x48; SYNC; EXIT; EXIT;"})
    EXPECT_EQ(lifted(code, 52), "SYNC: lifting does not know this instruction") << code;
}

TEST(LiftingBeforeVolta, RefusesAStackThatGrowsWithoutEnd) {
  EXPECT_EQ(lifted("SSY 0x28; @P0 BRA 0x8; SYNC; EXIT;", 52),
            "SYNC: lifting does not know this instruction");
}

TEST(LiftingBeforeVolta, KeepsTheTargetThatPromisesAWarpInStep) {
  const std::string text = lifted("S2R R0, SR_TID.X; SHFL.UP PT, R1, R0, 0x1, RZ; EXIT;", 52);
  EXPECT_THAT(text, HasSubstr(".target sm_52"));
  EXPECT_THAT(text, HasSubstr("shfl.up.b32"));
}

TEST(LiftingBeforeVolta, SynchronisesAllTheActiveLanesThatItNames) {
  EXPECT_THAT(
      lifted("S2R R0, SR_TID.X; ISETP.EQ.AND P0, PT, R0, 0x3, PT; @P0 NOP; STS [RZ], R0; EXIT;",
             52),
      ContainsRegex("activemask.b32 %r[0-9]+;\n *bar.warp.sync"));
}

TEST(LiftingBeforeVolta, AsksForTheActiveLanesAgainAfterABranch) {
  EXPECT_THAT(lifted("NOP; S2R R0, SR_TID.X; ISETP.EQ.AND P0, PT, R0, 0x3, PT; @P0 BRA 0x48; NOP; "
                     "STS [RZ], R0; EXIT;",
                     52),
              ContainsRegex("activemask.*bra.*activemask"));
}

TEST(LiftingBeforeVolta, RefusesASignedPartOfNoKnownProduct) {
  EXPECT_EQ(
      lifted("S2R R0, SR_TID.X; XMAD.S16.S16.CSFU R1, R0.H1, R0.H1, R0; STS [RZ], R1; EXIT;", 52),
      "XMAD: it is part of no product that lifting knows");
}

// P0 is true in some lanes, and P1 in all or none.
std::string shuffle_after(std::string_view instructions) {
  return lifted(
      fmt::format("S2R R0, SR_TID.X; ISETP.EQ.AND P0, PT, R0, 0x3, PT; ISETP.EQ.AND P1, PT, RZ, "
                  "c[0x0][0x160], PT;"
                  "{} SHFL.UP PT, R1, R0, 0x1, RZ; EXIT; STS [RZ], R0; EXIT;",
                  instructions));
}

TEST(LiftedMasks, NameTheWholeWarpUntilABranchMayPartIt) {
  const auto whole_warp = ContainsRegex("shfl.sync.up.*, 0xffffffff;");
  EXPECT_THAT(shuffle_after("@P1 BRA 0x60;"), whole_warp);
  EXPECT_THAT(shuffle_after("@P0 EXIT;"), whole_warp);
  EXPECT_THAT(shuffle_after("BSSY B0, 0x70; @P0 BRA 0x60; STS [RZ], RZ; BSYNC B0;"), whole_warp);
  EXPECT_THAT(shuffle_after("@P0 BRA 0x60;"), Not(whole_warp));
  EXPECT_THAT(shuffle_after("@P0 BRA 0x60;"), HasSubstr("vote.sync.ballot"));
}

TEST(LiftedMasks, ComeFromTheLastWarpsync) {
  EXPECT_THAT(shuffle_after("@P0 BRA 0x70; WARPSYNC 0xf7;"),
              ContainsRegex("shfl.sync.up.*, 0xf7;"));
}

TEST(LiftedMasks, AreNotGuessedWhereLanesMayHaveBrokenAway) {
  EXPECT_THAT(shuffle_after("BSSY B0, 0x70; @P0 BREAK B0; @P0 BRA 0x90; BSYNC B0;"),
              HasSubstr("its member mask cannot be told"));
}

TEST(LiftedKernels, CallASubroutineWhoseOnlyShuffleNeverRuns) {
  const auto with_shuffle_under = [](std::string_view guard) {
    std::string squares;
    for (int i = 0; i < 12; ++i) squares += "IMAD R0, R0, R0, RZ;";
    Case one(fmt::format("S2R R0, SR_TID.X; CALL.REL.NOINC 0x50; CALL.REL.NOINC 0x50; STS [RZ], R0;"
                         "EXIT; {} SHFL.IDX PT, RZ, RZ, RZ, RZ; {} RET.REL.NODEC R20 0x0;",
                         guard, squares),
             70);
    one.module.kernels[0].subroutines = {{0x50, "f"}};
    return one.lifted();
  };
  EXPECT_THAT(with_shuffle_under("@!PT"), HasSubstr(".func"));
  EXPECT_THAT(with_shuffle_under(""), AllOf(HasSubstr("shfl"), Not(HasSubstr(".func"))));
}

TEST(LiftedKernels, EndALongLoopWithOneBranch) {
  const std::string text = lifted(
      "S2R R0, SR_TID.X; IADD3 R0, R0, 0x1, RZ; ISETP.GT.AND P0, PT, R0, 0x40, PT;"
      "@P0 CALL.REL.NOINC 0x50; BRA 0x10; STS [RZ], R0; EXIT;",
      86);
  EXPECT_THAT(text, ContainsRegex("@!%p0 bra"));
  EXPECT_THAT(text, Not(ContainsRegex("bra.*bra")));
}

TEST(LiftedKernels, AllowTheBlocksThatTheirRegistersAllowed) {
  // A block has 65,536 registers, which go to its warps by fours, and to a thread by eights.
  for (const auto& [registers, threads] :
       {std::pair{16, 1024}, {64, 1024}, {65, 896}, {128, 512}, {255, 256}}) {
    Case one("EXIT;");
    one.module.kernels[0].registers = registers;
    EXPECT_THAT(one.lifted(), HasSubstr(fmt::format(".maxntid {}, 1, 1", threads)));
  }
}

}  // namespace
}  // namespace gpushim::sass
