#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "cases/matrix_cases.hpp"
#include "cases/matrix_model.hpp"
#include "simgpu/interp/device.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using matrix_cases::Bytes;
using matrix_cases::Case;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

const std::vector<Case>& cases() {
  static const std::vector<Case> all = matrix_cases::all_cases();
  return all;
}

const Case& case_named(std::string_view start) {
  for (const Case& c : cases()) {
    if (c.name.starts_with(start)) return c;
  }
  throw std::invalid_argument(fmt::format("no case is named {}", start));
}

// A module in the interpreter.
class Simulation {
 public:
  Simulation(const std::string& text, int sm) {
    auto loaded = simgpu::interp::Program::load({&text, 1}, sm, memory_);
    if (!loaded) throw std::runtime_error(loaded.error().message);
    program_ = *std::move(loaded);
  }

  Bytes run(const Case& c, std::size_t index = 0) {
    const std::uint64_t pointers[] = {memory_.allocate(c.input.size(), 256),
                                      memory_.allocate(c.output_size, 256)};
    std::memcpy(reinterpret_cast<void*>(pointers[0]), c.input.data(), c.input.size());
    const auto fault = program_->run(
        index, {.block = {c.block_size, 1, 1}, .parameters = std::as_bytes(std::span(pointers))});
    if (fault) throw std::runtime_error(fmt::format("{}: {}", c.name, fault->message));
    const auto* output = reinterpret_cast<const std::uint8_t*>(pointers[1]);
    return {output, output + c.output_size};
  }

 private:
  simgpu::interp::test::HostMemory memory_;
  std::unique_ptr<simgpu::interp::Program> program_;
};

// With guards, so that each is replaced alone.
std::string products(int count) {
  std::string body;
  for (int i = 0; i < count; ++i) {
    body +=
        "@%p0 mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0,%r1}, {%r2,%r3}, {%r4}, "
        "{%r0,%r1};";
  }
  return body;
}

// A case's kernel under a name of its own.
std::string numbered_kernel(const Case& c, int number) {
  return fmt::format(".visible .entry run{}{}", number, c.ptx.substr(c.ptx.find('(')));
}

// Every case, and then a kernel so long that long sequences become calls throughout.
Lowered lowered_together(const Target& target) {
  std::string text(kHeader);
  int count = 0;
  for (const Case& c : cases()) text += numbered_kernel(c, count++);
  Lowered result = lowered(text + kernel("long", products(200)), target.sm, target.max_ptx);
  for (const Outcome& outcome : result.kernels) EXPECT_FALSE(outcome.refusal) << outcome.name;
  return result;
}

Lowered lowered_instructions(std::string_view body, int sm, Version max_ptx = {8, 8}) {
  return lowered(fmt::format("{}{}", kHeader, kernel("k", body)), sm, max_ptx);
}

TEST(MatrixModel, AgreesWithTheInterpretersOwnInstructions) {
  for (const Case& c : cases()) {
    EXPECT_EQ(c.check(Simulation(c.ptx, c.native_sm).run(c)), "") << c.name;
  }
}

TEST(MatrixModel, PtxasCompilesEveryCaseForItsNativeTarget) {
  SKIP_WITHOUT_PTXAS();
  std::map<std::pair<int, std::string>, std::string> batches;
  int count = 0;
  for (const Case& c : cases()) {
    batches[{c.native_sm, c.ptx.substr(0, c.ptx.find(".visible"))}] += numbered_kernel(c, count++);
  }
  for (const auto& [header, kernels] : batches) {
    EXPECT_EQ(ptxas_errors("12.9", header.second + kernels, {header.first}, {"-O0"}), "");
  }
}

TEST(MatrixModel, RejectsAnOutputThatIsShiftedByEightBytes) {
  for (const Case& c : cases()) {
    Bytes output = Simulation(c.ptx, c.native_sm).run(c);
    std::ranges::rotate(output, output.begin() + 8);
    EXPECT_NE(c.check(output), "") << c.name;
  }
}

std::string target_name(const testing::TestParamInfo<Target>& row) {
  return fmt::format("sm_{}_ptx_{}_{}", row.param.sm, row.param.max_ptx.major,
                     row.param.max_ptx.minor);
}

class MatrixTarget : public testing::TestWithParam<Target> {};

TEST_P(MatrixTarget, LoweredFormsAgreeWithTheModel) {
  const int sm = GetParam().sm;
  for (const Case& c : cases()) {
    const Lowered result = lowered(c.ptx, sm, GetParam().max_ptx);
    ASSERT_FALSE(result.kernels[0].refusal) << c.name << ": " << result.kernels[0].refusal->reason;
    EXPECT_EQ(c.check(Simulation(result.text, sm).run(c)), "") << c.name;
  }
}

TEST_P(MatrixTarget, PtxasCompilesEveryLoweredForm) {
  SKIP_WITHOUT_PTXAS();
  const Lowered result = lowered_together(GetParam());
  EXPECT_EQ(ptxas_errors("12.9", result.text, result.target, {"-O0"}), "");
}

INSTANTIATE_TEST_SUITE_P(, MatrixTarget,
                         testing::Values(Target{50, {8, 8}}, Target{60, {8, 8}}, Target{70, {8, 8}},
                                         Target{75, {8, 8}}, Target{80, {8, 8}}, Target{80, {7, 0}},
                                         Target{89, {8, 4}}),
                         target_name);

TEST(Matrix, FormsThatAreCalledAgreeWithTheModel) {
  for (const int sm : {61, 70}) {
    Simulation simulation(lowered_together({sm, {8, 8}}).text, sm);
    std::size_t index = 0;
    for (const Case& c : cases()) EXPECT_EQ(c.check(simulation.run(c, index++)), "") << c.name;
  }
}

TEST(Matrix, WritesAFewProductsInPlaceAndCallsOneCopyForMany) {
  for (const int sm : {60, 70}) {
    EXPECT_THAT(lowered_instructions(products(8), sm).text, Not(HasSubstr("call")));
    const std::string text = lowered_instructions(products(500), sm).text;
    EXPECT_LT(text.rfind("shfl"), text.find(".entry"));
  }
}

TEST(Matrix, UsesTheTargetsTensorCoresWhereTheyAreExactEnough) {
  const struct {
    std::string_view form;
    int sm;
    std::string_view uses;
  } rows[] = {
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16", 70, "m8n8k4.row.col.f32.f16"},
      {"mma.sync.aligned.m16n8k16.row.col.f16.f16", 75, "m16n8k8.row.col.f16.f16"},
      {"mma.sync.aligned.m16n8k32.row.col.s32.s8", 75, "m8n8k16.row.col.s32.s8"},
      {"mma.sync.aligned.m16n8k64.row.col.s32.s4", 75, "m8n8k32.row.col.s32.s4"},
      {"mma.sync.aligned.m16n8k32.row.col.f32.e4m3", 70, "m8n8k4.row.col.f32.f16"},
      {"mma.sync.aligned.m16n8k32.row.col.f16.e4m3", 86, "m16n8k16.row.col.f32.f16"},
      {"mma.sync.aligned.m16n8k16.row.col.f64", 80, "m8n8k4.row.col.f64"},
      {"mma.sp.sync.aligned.m16n8k32.row.col.f32.f16", 75, "m16n8k8.row.col.f32.f16"},
      {"wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 sums", 70, "wmma.mma"},
      {"wmma.mma.sync.aligned.row.row.m16n16k16.s32.s8", 75, "wmma.mma"},
  };
  for (const auto& [form, sm, uses] : rows) {
    const Lowered result = lowered(case_named(form).ptx, sm);
    EXPECT_THAT(result.text, HasSubstr(uses)) << form;
    EXPECT_THAT(result.kernels[0].slow, IsEmpty()) << form;
  }
}

int count_of(std::string_view text, std::string_view piece) {
  int count = 0;
  for (std::size_t at = 0; (at = text.find(piece, at)) != text.npos; ++at) ++count;
  return count;
}

// 24 products, as 3 steps of a grid of 2 by 4.
TEST(Matrix, WritesAChainOfGridsOnceAndReadsItsFactorsInPlace) {
  const auto text = [](std::string_view types, int sm) {
    const auto name = fmt::format("mma.sync.aligned.m16n8k16.row.col.{} over 32 by 32", types);
    return lowered(case_named(name).ptx, sm).text;
  };
  EXPECT_EQ(count_of(text("f32.f16.f16.f32", 70), "m8n8k4"), 4);
  EXPECT_EQ(count_of(text("f32.f16.f16.f32", 70), "ld.shared.v2"), 4);
  // A lane has 32 sums, and a turn is a quarter of k.
  EXPECT_EQ(count_of(text("f32.f16.f16.f32", 61), "fma.rn.f32"), 32 * 4);
  EXPECT_EQ(count_of(text("f32.f16.f16.f32", 61), "cvt.f32.f16"), 2 * 8 + 4 * 4);
  EXPECT_EQ(count_of(text("f16.f16.f16.f16", 61), "fma.rn.f16x2"), 0);
  // Halves are rounded after each step, so the steps stay apart.
  EXPECT_EQ(count_of(text("f16.f16.f16.f16", 60), "fma.rn.f16x2"), 3 * 32 * 2);
  EXPECT_EQ(count_of(text("f32.f16.f16.f32", 60), "fma.rn.f16x2"), 0);
}

// Sixteen products of a quarter, each of which is too small to change 1024 in half precision.
TEST(Matrix, SmallProductsAddUpBesideALargeSumOfHalves) {
  const std::string_view body = R"(
    mov.b32 %r0, 0x64006400; mov.b32 %r1, 0x38003800;
    mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r2,%r3}, {%r1,%r1,%r1,%r1}, {%r1,%r1},
        {%r0,%r0};
    ld.param.u64 %d0, [result]; st.global.v2.b32 [%d0], {%r2,%r3};)";
  std::string text = fmt::format("{}{}", kHeader, kernel("k", body));
  text.replace(text.find("out)"), 4, "in, .param .u64 result)");
  for (const int sm : {60, 61, 70}) {
    const Case launch{.block_size = 32, .input = Bytes(4), .output_size = 8};
    EXPECT_THAT(Simulation(lowered(text, sm).text, sm).run(launch),
                ElementsAre(4, 0x64, 4, 0x64, 4, 0x64, 4, 0x64))
        << sm;
  }
}

TEST(Matrix, ReplacesAProductWhoseRegistersAreNamedLikeCounters) {
  const Lowered result = lowered_instructions(
      ".reg .b32 %pmax, %clock_a;"
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0,%r1}, {%pmax,%r3}, {%clock_a}, {0,0};",
      61);
  EXPECT_FALSE(result.kernels[0].refusal);
  EXPECT_THAT(result.text, Not(HasSubstr("mma")));
}

TEST(Matrix, TellsPtxasOnlyOfBranchesThatCannotDivideAWarp) {
  const std::string mma =
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0,%r1}, {%r2,%r3}, {%r4}, {%r0,%r1};";
  const std::pair<std::string, bool> rows[] = {
      {"@%p1 bra there;" + mma + "there:", true},
      {"there:" + mma + "@%p1 bra there;", true},
      {"@%p1 bra there; mov.u32 %r2, 0; there:" + mma, false},
      // Either condition may differ among the lanes, if one of them holds in each.
      {"@%p1 bra there; @!%p2 bra end; there:" + mma + "end:", false},
      // Lanes may divide here in a run that multiplies nothing.
      {"@%p1 bra there; @%p2 bra end;" + mma + "end: mov.u32 %r2, 0; there:", false},
      {"@%p1 bra there; @%p2 " + mma + "there:", false},
      {mma + "@%p1 bra there; mov.u32 %r2, 0; there:", false},
  };
  for (const auto& [body, is_uniform] : rows) {
    const std::string text = lowered_instructions(mma + body, 70).text;
    EXPECT_EQ(text.find("@%p1 bra.uni") != text.npos, is_uniform) << body;
  }
}

TEST(Matrix, ReportsScalarProductsAsSlow) {
  for (const auto& [form, sm] : {std::pair{"mma.sync.aligned.m16n8k16.row.col.f32.bf16", 75},
                                 {"mma.sync.aligned.m16n8k32.row.col.s32.s8", 70},
                                 {"mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 over", 60},
                                 {"mma.sync.aligned.m8n8k4.row.col.f32.f16", 61},
                                 {"wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32", 61}}) {
    EXPECT_THAT(lowered(case_named(form).ptx, sm).kernels[0].slow, ElementsAre("mma")) << form;
  }
}

TEST(Matrix, KeepsASparseProductWhenOnlyOrderedMetadataIsTooNew) {
  const Case& c = case_named("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16");
  EXPECT_THAT(lowered(c.ptx, 80, {8, 4}).text, HasSubstr("mma.sp.sync.aligned.m16n8k32"));
}

TEST(Matrix, AnFp8ProductThatNamesItsKindAgreesWithTheModel) {
  const Case& c = case_named("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2");
  std::string text = c.ptx;
  for (std::size_t at; (at = text.find(".col.f32")) != text.npos;) {
    text.replace(at, 4, ".col.kind::f8f6f4");
  }
  EXPECT_EQ(c.check(Simulation(lowered(text, 75).text, 75).run(c)), "");
}

TEST(Matrix, ReplacesTheSparseFp8ProductThatAdaLacks) {
  const Case c = matrix_cases::sparse_fp8_to_f16_case();
  const std::string text = lowered(c.ptx, 89).text;
  EXPECT_THAT(text, Not(HasSubstr("mma.sp")));
  EXPECT_EQ(c.check(Simulation(text, 89).run(c)), "");
}

TEST(Matrix, TakesLiteralsAndTypedRegistersAsOperands) {
  SKIP_WITHOUT_PTXAS();
  const std::string_view body = R"(
    .reg .f16x2 %x<6>; .reg .s32 %s<4>;
    ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%x0,%x1}, [%d0];
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0,%f1,%f2,%f3}, {%x0,%x1,%x2,%x3},
        {%x4,%x5}, {0f00000000,0f00000000,0f3F800000,%f3};
    mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%f0,%f1,%f2,%f3}, {%r0,%r1}, {%r2},
        {%r3,%r3,%r3,%r3};
    mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%s0,%s1,%s2,%s3}, {%r0,0}, {%r2}, {0,0,0,-1};
    mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%fd0,%fd1}, {%fd2}, {%fd3},
        {0d0000000000000000,%fd1};
    mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%x0,%x1}, {%x0,%x1}, {%x4,%x5},
        {%x2,%x3}, %r6, 1;
    mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e4m3.e5m2.f32 {%f0,%f1,%f2,%f3},
        {%r0,%r1,%r2,%r3}, {%r4,%r5}, {%f0,%f1,%f2,%f3};)";
  for (const int sm : {60, 70, 75, 90}) {
    for (const int more : {0, 200}) {
      const Lowered result = lowered_instructions(fmt::format("{}{}", body, products(more)), sm);
      EXPECT_FALSE(result.kernels[0].refusal) << sm;
      EXPECT_EQ(ptxas_errors("12.9", result.text, result.target, {"-O0"}), "") << sm;
    }
  }
}

TEST(Matrix, RefusesWhatItCannotComputeByNameAndWithTheReason) {
  const std::string four = "{%r0,%r1,%r2,%r3}";
  const std::string operands = fmt::format(" {}, {}, {{%r4,%r5}}, {}", four, four, four);
  const std::pair<std::string, std::string_view> rows[] = {
      {"mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0" +
           operands + ", %r6, {0,0}, %r7, {0,0}",
       "block-scaled"},
      {"mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e3m2.e2m1.f32" + operands, "fp6"},
      {"ldmatrix.sync.aligned.m16n16.x1.trans.b8 {%r0,%r1}, [%d0]", "8-bit"},
      {"ldmatrix.sync.aligned.m8n8.x4.b16 {%r0,%r1}, [%d0]", "4 elements"},
      {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32" + operands, "2 elements"},
      {"mma.sync.aligned.m16n8k24000.row.col.f32.f16.f16.f32" + operands, "no such shape"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.s8.f32" + operands, "no such shape"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " + four, "too few operands"},
      {fmt::format("mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {}, {}, {}, {}, %r6, 2",
                   four, four, four, four),
       "selector"},
      {"wmma.load.a.sync.aligned.row.m64n64k16.f16 {%r0}, [%d0]", "no such shape"},
  };
  for (const auto& [instruction, reason] : rows) {
    const auto refusal = lowered_instructions(instruction + ';', 60).kernels[0].refusal;
    ASSERT_TRUE(refusal) << instruction;
    EXPECT_EQ(refusal->instruction, instruction.substr(0, instruction.find(' ')));
    EXPECT_THAT(refusal->reason, HasSubstr(reason));
  }
}

}  // namespace
}  // namespace gpushim::ptx
