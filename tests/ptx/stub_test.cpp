#include <gtest/gtest.h>

#include "base/text.hpp"
#include "support.hpp"

namespace gpushim::ptx {
namespace {

constexpr std::string_view kFunctions = R"(
  .extern .func vprintf(); .extern .func __assertfail(); .extern .func unknown();
  .func complain() { call vprintf; ret; }
  .func work() { st.global.u32 [0], 1; ret; }
)";

bool looks_like_stub(std::string_view body) {
  return lowered(fmt::format("{}{}{}", kHeader, kFunctions, kernel("k", body)), 70)
      .kernels.at(0)
      .stub;
}

TEST(PtxStub, EmptyAndPrintOnlyKernelsAreStubs) {
  EXPECT_TRUE(looks_like_stub(""));
  EXPECT_TRUE(looks_like_stub("st.local.u32 [%d0], 1; st.param.b64 [p], 1; call vprintf; trap;"));
  EXPECT_TRUE(looks_like_stub("@%p0 bra other; call vprintf; ret; other: call complain;"));
}

TEST(PtxStub, AKernelThatMayStoreIsNone) {
  for (const char* body : {"st.global.u32 [%d0], 1;", "st.u32 [%d0], 1;", "call work;",
                           "red.global.add.u32 [%d0], 1;", "call unknown;"}) {
    EXPECT_FALSE(looks_like_stub(body)) << body;
  }
}

TEST(PtxStub, AssertAndSpinKernelsAreNone) {
  EXPECT_FALSE(looks_like_stub("@%p0 bra fine; call __assertfail; fine:"));
  EXPECT_FALSE(looks_like_stub("@%p0 trap;"));
  EXPECT_FALSE(
      looks_like_stub("spin: mov.u64 %d0, %clock64; setp.lt.u64 %p0, %d0, 9; @%p0 bra spin;"));
}

TEST(PtxStub, EveryTargetOfABranchTableIsAPath) {
  const std::string jump =
      "mov.u32 %r0, 1; table: .branchtargets a, b; brx.idx %r0, table; a: trap; b: ";
  EXPECT_TRUE(looks_like_stub(jump + "call vprintf;"));
  EXPECT_FALSE(looks_like_stub(jump));
}

TEST(PtxStub, AKernelWithoutParametersIsNone) {
  EXPECT_FALSE(
      lowered(fmt::format("{}.entry EmptyKernel() {{ ret; }}", kHeader), 70).kernels.at(0).stub);
}

}  // namespace
}  // namespace gpushim::ptx
