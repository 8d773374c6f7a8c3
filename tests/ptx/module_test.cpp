#include "ptx/module.hpp"

#include <gmock/gmock.h>

#include <random>

#include "base/text.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Everything that can stand in a module, written as awkwardly as ptxas allows.
constexpr std::string_view kAwkward = R"(// .entry commented_out() {
.version 8.8 .target sm_80, debug .address_size 64
.file 1 "dir with space/a;b//c}.cu", 1700000000, 12
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.weak .func (.reg .b32 r) twice(.reg .b32 a);
.visible .func (.reg .b32 r) double(.reg .b32 a);
.func (.reg .b32 r) original(.reg .b32 a){add.s32 r,a,a;ret;}
.alias double, original;
.global .attribute(.managed) .align 4 .u32 counter=1, /* , ghost */ other;
.const .v2 .f32 table[2][0x3];
.extern .shared .align 16 .b8 dynamic[];
.weak .func (.reg .b32 r) twice(.reg .b32 a){call (r),double,(a);ret;}
.visible.entry first(.param.u8 a,.param .u64 .ptr .global .align 1 b,
  .param .align 16 .b8 c[20],.param .f32 d).maxntid 32,1,1 .pragma "nounroll"; {
  .reg .b32 x<3>; .reg .pred p; /* } */ .loc 1 2 3
  { { again: .loc 1 5 1, function_name $L__name, inlined_at 1 2 3
    ld.global .L2::256B.u32 x0, // ;
      [counter]; setp.eq.u32 p,x0,0; @ ! p bra again; } }
  call (x1),twice,(x0);st.global.u32 [counter],x1;ret;}
.entry second{ret;}
.section .debug_str { $L__name: .b8 102,0 }
)";

std::string parse_error_of(std::string_view rest) {
  const std::string text = fmt::format("{}{}", kHeader, rest);
  const auto module = read_module(text);
  return module ? "" : module.error().message;
}

TEST(PtxModule, ListsKernelsAndVariables) {
  const auto module = read_module(kAwkward);
  ASSERT_TRUE(module) << module.error().message;
  std::string found;
  for (const SymbolId id : module->kernels) found += fmt::format("{} ", module->symbols[id].name);
  for (const SymbolId id : module->variables) {
    const Symbol& v = module->symbols[id];
    found += fmt::format("{}:{}:{}{}", v.name, v.space, v.size, v.managed ? ":managed " : " ");
  }
  EXPECT_EQ(found,
            "first second counter:global:4:managed other:global:4:managed table:const:48 "
            "dynamic:shared:0 ");
  EXPECT_EQ(module->kernel("twice"), nullptr);
}

TEST(PtxModule, LaysParametersOutByTheirOwnAlignmentAndNotTheirPointees) {
  const auto module = read_module(kAwkward);
  std::string found;
  for (const Parameter& p : module->kernel("first")->parameters) {
    found += fmt::format("{} {} {} {} {}\n", p.name, p.type, p.size, p.alignment, p.offset);
  }
  EXPECT_EQ(found, "a u8 1 1 0\nb u64 8 8 8\nc b8 20 16 16\nd f32 4 4 36\n");
}

TEST(PtxModule, AsWindowsSavesItLowersToWhatPtxasAccepts) {
  SKIP_WITHOUT_PTXAS();
  std::string text = "\xef\xbb\xbf";
  for (const char c : kAwkward) text += c == '\n' ? "\r\n" : std::string(1, c);
  const Lowered result = lowered(text + '\0', 60);
  EXPECT_EQ(ptxas_errors("12.9", result.text, result.target, {"-c"}), "") << result.text;
  EXPECT_THAT(result.text, HasSubstr(".loc 1 5 1\n"));
  EXPECT_THAT(result.text, Not(HasSubstr(".section")));
}

TEST(PtxModule, ErrorsNameTheLine) {
  EXPECT_EQ(parse_error_of("\n.entry k() {\nret;\n"), "line 5: the body of k is not closed");
  EXPECT_EQ(parse_error_of(".entry k() {\nret }"),
            "line 5: 'ret' does not start a complete statement");
  EXPECT_EQ(parse_error_of("hello"), "line 4: 'hello' does not start a declaration");
  EXPECT_EQ(parse_error_of(".global .u32 x"), "line 4: the declaration has no ';'");
  EXPECT_EQ(parse_error_of(".entry k(\n.param .u32 a b) {}"),
            "line 5: expected ',' or ')' after a parameter");
  EXPECT_EQ(parse_error_of(".entry k {}\n.entry k {}"), "line 5: k is defined twice");
  EXPECT_EQ(parse_error_of(".global .b8 x[4294967296][4294967296];"),
            "line 4: an array has more than 2^40 elements");
}

TEST(PtxModule, ScopesNestUpToTheStatedLimit) {
  const auto nested = [](int depth) {
    return fmt::format(".entry k {}{}", std::string(depth, '{'), std::string(depth, '}'));
  };
  EXPECT_EQ(parse_error_of(nested(256)), "");
  EXPECT_EQ(parse_error_of(nested(257)), "line 4: scopes are nested more than 256 deep");
}

TEST(PtxModule, DamagedTextIsEitherNamedOrLowered) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
  constexpr std::string_view kPunctuation = "{}();:,.@\"/*[]<>#$ \n0";
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text(kAwkward);
    text.erase(random() % text.size(), random() % 12);
    text[random() % text.size()] = kPunctuation[random() % kPunctuation.size()];
    const auto module = read_module(text);
    refused += !module;
    if (!module) continue;
    for (const Part& part : cut_into_parts(*module).all) {
      const auto result = lower_part(*module, part, {50, {8, 0}});
      ASSERT_TRUE(result);
      ASSERT_GE(result->kernels.size(), part.kernels.size());
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_LT(refused, 2700);
}

}  // namespace
}  // namespace gpushim::ptx
