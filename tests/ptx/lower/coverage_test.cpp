// A replacement that is listed must have a case in tools/cases.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "cases/recipe.hpp"

namespace gpushim::cases {
namespace {

std::vector<std::string> lines_of(std::string_view path) {
  std::vector<std::string> lines;
  std::ifstream file(fmt::format("{}/{}", GPUSHIM_SOURCE, path));
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// The words that start with a letter and have a dot.
std::set<std::string> opcodes_in(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == ';' || c == '\n'; }, ' ');
  std::set<std::string> opcodes;
  for (const std::string_view word : split(text, ' ')) {
    if (std::isalpha(word[0]) && word.find('.') != word.npos) opcodes.emplace(word);
  }
  return opcodes;
}

TEST(Coverage, EveryOpcodeOfTheListedFormsIsInACase) {
  // These are listed beside their relatives, but no GPU gets a replacement for them.
  std::set<std::string> tested = opcodes_in(
      "cvt.rn.f16.f32 cvt.rz.f16.f32 atom.global.add.u32 red.global.add.u32 atom.sys.exch.b32 "
      "membar.proxy.alias");
  for (const Recipe& recipe : all_recipes()) tested.merge(opcodes_in(recipe.make().ptx));
  std::set<std::string> listed;
  for (const std::string& line : lines_of("tests/ptx/forms.txt")) {
    if (line.starts_with('#')) continue;
    for (const std::string& form : spellings(line)) listed.merge(opcodes_in(form));
  }
  EXPECT_GT(listed.size(), 500);
  for (const std::string& opcode : listed) EXPECT_TRUE(tested.contains(opcode)) << opcode;
}

// How each row of the table starts, and a case for it.
constexpr std::pair<std::string_view, std::string_view> kRows[] = {
    {"`cvt.f32.bf16`", "cvt.f32.bf16"},
    {"`cvt` f32 to bf16 or tf32", "cvt.rna.tf32.f32"},
    {"`cvt` between bf16", "cvt.rn.bf16.f64"},
    {"`cvt` to f16x2", "cvt.rn.f16x2.f32"},
    {"`cvt` with `.relu`", "cvt.rn.relu.satfinite.f16.f32"},
    {"`cvt` to fp8", "cvt.rn.satfinite.e4m3x2.f32"},
    {"`cvt` from fp8", "cvt.rn.f16x2.e4m3x2"},
    {"`cvt` to and from ue8m0", "cvt.rn.bf16x2.ue8m0x2"},
    {"`cvt.pack`", "cvt.pack"},
    {"`add`, `sub`, `mul` on bf16", "add.bf16"},
    {"`fma` on bf16", "fma.rn.bf16"},
    {"f16 arithmetic", "fma.rn.f16"},
    {"`fma.relu`", "fma.rn.relu"},
    {"`neg`, `abs`", "neg.bf16"},
    {"`min`, `max` on f16", "min.f16"},
    {"`min`, `max` with `.NaN`", "min.NaN.f32 of three"},
    {"`set`, `setp`", "setp.lt.bf16"},
    {"f32x2", "add.f32x2"},
    {"`tanh.approx.f32`", "tanh.approx.f32"},
    {"`tanh`, `ex2`", "ex2.approx.f16"},
    {"`dp4a`", "dp4a"},
    {"16x2 integer", "add.s16x2"},
    {"`bmsk`", "bmsk"},
    {"`redux`", "redux"},
    {"`match.any`", "match.any"},
    {"`elect`", "elect"},
    {"`shfl`, `vote`", "shfl.up"},
    {"256-bit", "ld.global.v8"},
    {"`.b128`", "ld.global.b128"},
    {"`st.bulk`", "st.bulk"},
    {"`cp.async`", "cp.async.ca"},
    {"`cvta.param`", "cvta.param"},
    {"`cvta`, `isspacep`", "cvta and isspacep on .shared::cluster"},
    {"`.relaxed`", "ld.acquire"},
    {"`fence`", "fence.sc"},
    {"async and tensor-map proxy", "fence.proxy.async"},
    {"atomics on f16", "atom.add.noftz.f16"},
    {"vector atomics", "atom.global.add.v2.f32"},
    {"`mbarrier` ", "mbarrier.init"},
    {"`mbarrier.try_wait`", "mbarrier.try_wait"},
    {"cache hints", "createpolicy"},
    {"`nanosleep`", "nanosleep"},
    {"`griddepcontrol`", "griddepcontrol"},
    {"`setmaxnreg`", ".pragma"},
};

TEST(Coverage, EveryRowOfTheDocumentedReplacementsHasACase) {
  const Recipes recipes = all_recipes();
  const std::vector<std::string> lines = lines_of("docs/internals/lowering.md");
  auto line = std::ranges::find_if(lines, [](auto& text) { return text.starts_with("|---"); });
  ASSERT_NE(line, lines.end());
  std::size_t rows = 0;
  for (++line; line != lines.end() && line->starts_with("| "); ++line, ++rows) {
    const auto has_case = [&](const std::pair<std::string_view, std::string_view>& row) {
      const auto named = [&](const Recipe& recipe) { return recipe.name.starts_with(row.second); };
      return line->substr(2).starts_with(row.first) && std::ranges::any_of(recipes, named);
    };
    EXPECT_TRUE(std::ranges::any_of(kRows, has_case)) << *line;
  }
  EXPECT_EQ(rows, std::size(kRows));
}

}  // namespace
}  // namespace gpushim::cases
