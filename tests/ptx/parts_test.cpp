#include "ptx/parts.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> parts_of(const std::string& rest) {
  const std::string text = fmt::format("{}{}", kHeader, rest);
  const auto module = read_module(text);
  const Parts parts = cut_into_parts(*module);
  std::vector<std::string> found;
  for (const Part& part : parts.all) {
    std::vector<std::string> names;
    for (const auto& ids : {part.kernels, part.variables}) {
      for (const SymbolId id : ids) {
        names.emplace_back(module->symbols[id].name);
        EXPECT_EQ(parts.number_of(names.back()), found.size());
      }
    }
    found.push_back(join(names, " "));
  }
  return found;
}

std::string naming(std::string_view name, std::string_view symbol) {
  return kernel(name, fmt::format("mov.u64 %d0, {};", symbol));
}

TEST(PtxParts, KernelsThatShareAVariableStayTogether) {
  for (const char* declaration : {".global .u32 v;", ".const .u32 v = 1;", ".global .texref v;",
                                  ".global .surfref v;", ".global .attribute(.managed) .u32 v;"}) {
    EXPECT_THAT(parts_of(declaration + naming("a", "v") + kernel("b", "") + naming("c", "v")),
                ElementsAre("a c v", "b"));
  }
}

TEST(PtxParts, CompilerDataSharedMemoryAndFunctionsAreCopied) {
  const std::string uses =
      "mov.u64 %d0, $str$1; mov.u64 %d0, __unnamed_1; mov.u64 %d0, __cudart_i2opi_f;"
      "mov.u64 %d0, tile; call f;";
  EXPECT_THAT(parts_of(".global .b8 $str$1[1]; .global .b8 __unnamed_1[1];"
                       ".global .b8 __cudart_i2opi_f[1]; .shared .b8 tile[8]; .func f { ret; }" +
                       kernel("a", uses) + kernel("b", uses)),
              ElementsAre("a", "b"));
}

TEST(PtxParts, AVariableTiesThroughFunctionsAndInitialValues) {
  EXPECT_THAT(parts_of(".global .u32 v; .global .u64 p = generic(v);"
                       ".func f { st.global.u32 [v], 1; ret; }" +
                       kernel("a", "call f;") + naming("b", "p")),
              ElementsAre("a b v p"));
}

TEST(PtxParts, AFunctionWithAVariableOfItsOwnIsNotCopied) {
  EXPECT_THAT(parts_of(".func f { .global .u32 calls; red.global.add.u32 [calls], 1; ret; }" +
                       kernel("a", "call f;") + kernel("b", "call f;")),
              ElementsAre("a b"));
}

TEST(PtxParts, FunctionPointersTieTheirMakersToIndirectCallers) {
  EXPECT_THAT(parts_of(".func f { ret; }" + naming("maker", "f") + kernel("plain", "") +
                       kernel("caller", "proto: .callprototype _ (); call %d0, proto;")),
              ElementsAre("maker caller", "plain"));
}

TEST(PtxParts, AKernelStaysWithThoseThatLaunchIt) {
  EXPECT_THAT(parts_of(kernel("child", "") + kernel("plain", "") + naming("parent", "child")),
              ElementsAre("child parent", "plain"));
}

TEST(PtxParts, UnusedVariablesShareOnePart) {
  EXPECT_THAT(parts_of(".global .u32 x; .const .u32 y;" + kernel("a", "// x\n")),
              ElementsAre("a", "x y"));
}

TEST(PtxSlice, HoldsWhatTheKernelReferencesAndNoMore) {
  SKIP_WITHOUT_PTXAS();
  const std::string text = fmt::format(
      "{}.global .u32 needed; .global .u32 spare; .func odd();.func even() {{ call odd; ret; }} "
      ".func odd() {{ st.global.u32 [needed], 1; call even; ret; }}.func lonely() {{ ret; }}{}{}",
      kHeader, kernel("wanted", "call even;"), naming("unwanted", "spare"));
  const auto module = read_module(text);
  const auto result = lower_kernel(*module, "wanted", {60, {8, 8}});
  EXPECT_EQ(ptxas_errors("12.9", result->text, result->target), "");
  for (const char* name : {"spare", "lonely", "unwanted"}) {
    EXPECT_THAT(result->text, Not(HasSubstr(name)));
  }
  EXPECT_EQ(lower_kernel(*module, "odd", {60, {8, 8}}).error().message,
            "the module has no kernel named odd");
}

}  // namespace
}  // namespace gpushim::ptx
