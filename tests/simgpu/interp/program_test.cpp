
#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

using testing::HasSubstr;

std::string load_error(const std::vector<std::string>& units) {
  HostMemory memory;
  const auto program = Program::load(units, 90, memory);
  return program ? "" : program.error().message;
}

TEST(Loading, DescribesKernelsAndVariables) {
  HostMemory memory;
  auto program = Program::load(
      std::array{module_of(
          R"(.shared .align 8 .b8 used[24]; .shared .u32 unused[100]; .global .u16 counts[2][2] = {{1, 0}, {2, 3}};
    .func helper() { .local .u32 scratch[3]; st.shared.u8 [used], 0; }
    .entry k(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .global .align 256 c) .maxntid 32, 4 { .shared .u8 own[3]; call helper; })")},
      90, memory);
  ASSERT_TRUE(program) << program.error().message;
  const Kernel& kernel = (*program)->kernels()[0];
  EXPECT_EQ(kernel.parameters[1].offset, 16);
  EXPECT_EQ(kernel.parameters[2].offset, 40);
  EXPECT_EQ(kernel.static_shared_bytes, 32);
  EXPECT_EQ(kernel.local_bytes, 12);
  EXPECT_EQ(kernel.max_threads, 128);
  EXPECT_EQ(kernel.target_sm, 90);
  EXPECT_EQ(*reinterpret_cast<u64*>((*program)->variable("counts")->begin), 0x0003000200000001);
  program->reset();
  EXPECT_EQ(memory.allocations(), 0);
}

TEST(Loading, ReadsCommentsLineInformationAndMinifiedText) {
  EXPECT_EQ(run({.body = ".loc 1 2 3, function_name $L__info+4, inlined_at 1 5 6\r\n/* } */.pragma "
                         "\"nounroll\";{.reg.b32%r<2>;mov.b32%r1,(1<<4)|010;st.u32[data],%r1;}// }",
                 .before = ".file 1 \"a b.cu\", 0, 0\n.section .debug_str { $L__info: .b8 95,0 }"},
                Words(1)),
            Words{24});
}

TEST(Loading, ErrorsNameTheCause) {
  EXPECT_THAT(load_error({"hello"}), HasSubstr("line 1: expected '.version'"));
  EXPECT_THAT(load_error({module_of(".entry k() {\nret;")}), HasSubstr("the end of the text"));
  EXPECT_THAT(
      load_error({module_of(".visible .global .u32 x;"), module_of(".visible .global .u32 x;")}),
      HasSubstr("x is defined twice"));
  EXPECT_THAT(load_error({module_of(".global .u32 x[1] = {1, 2};")}),
              HasSubstr("more initialisers"));
}

TEST(Strictness, WhatIsNotUnderstoodFaultsOnlyWhenItIsRun) {
  for (const std::string instruction :
       {"wgmma.fence.sync.aligned;", "add.sat.u32 r0, 1, 1;", "add.rn.rz.f32 r0, 1.0, 1.0;",
        "ld.fast.u32 r0, [data];", "add.u32 r0, 1, 1, 1;", "cvt.f16.f32 h0, 1.0;",
        "mov.u32 r64, 0;", "bra nowhere;", "tex.1d.v4.f32.s32 {r0, r1, r2, r3}, [d0, {r4}];",
        "cvt.rs.f16x2.f32 r0, r1, r2, r3;"}) {
    const Fault fault = fault_of({instruction});
    EXPECT_EQ(fault.kind, Fault::Kind::kIllegalInstruction) << instruction;
    EXPECT_THAT(fault.message, HasSubstr(instruction.substr(0, instruction.size() - 1)));
    EXPECT_EQ(run({"setp.ne.u32 p0, 0, 0; @p0 " + instruction + "st.u32 [data], 1;"}, Words(1)),
              Words{1});
  }
}

TEST(Scopes, InnerNamesHideOuterOnes) {
  EXPECT_EQ(
      run({R"(mov.u32 r0, 1; { .reg .u32 r0; bra done; trap; done: mov.u32 r0, 2; st.u32 [data], r0; } { bra done; trap; done: st.u32 [data+4], r0; })"},
          Words(2)),
      (Words{2, 1}));
}

TEST(Calls, RecurseToADifferentDepthInEachLane) {
  EXPECT_EQ(
      run({.body =
               "{ .param .u32 a; .param .u32 b; st.param.u32 [a], tid; call (b), factorial, (a); "
               "ld.param.u32 r0, [b]; } activemask.b32 r1; add.u32 r0, r0, r1; st.u32 [own], r0;",
           .threads = 6,
           .before =
               R"(.func (.param .u32 out) factorial(.param .u32 n) { .reg .u32 x, y; .reg .pred p; .local .u32 kept; .param .u32 a, b;
      ld.param.u32 x, [n]; st.param.u32 [out], 1; setp.eq.u32 p, x, 0; @p ret; st.local.u32 [kept], x; sub.u32 x, x, 1; st.param.u32 [a], x;
      call (b), factorial, (a); ld.param.u32 y, [b]; ld.local.u32 x, [kept]; mul.lo.u32 y, y, x; st.param.u32 [out], y; })"},
          Words(6)),
      (Words{63 + 1, 63 + 1, 63 + 2, 63 + 6, 63 + 24, 63 + 120}));
}

TEST(Calls, GoThroughTablesAliasesAndOtherUnits) {
  EXPECT_EQ(
      run({.body = "mov.u64 d0, table; mad.wide.u32 d0, tid, 8, d0; ld.u64 d1, [d0]; shape: "
                   ".callprototype (.reg .u32 _) _ (); call (r0), d1, (), shape; st.u32 [own], r0;",
           .threads = 3,
           .before =
               R"(.weak .func (.reg .u32 r) one() { mov.u32 r, 99; } .extern .func (.reg .u32 r) two(); .func (.reg .u32 r) three() { mov.u32 r, 3; }
      .func (.reg .u32 r) other(); .alias other, three; .global .u64 table[] = {one, two, other};)",
           .other_units = {module_of(
               R"(.global .u32 values[] = {0, 2}; .global .u64 pointer = generic(values)+4; .visible .func (.reg .u32 r) one() { mov.u32 r, 1; }
      .visible .func (.reg .u32 r) two() { .reg .u64 p; ld.global.u64 p, [pointer]; ld.u32 r, [p]; })")}},
          Words(3)),
      (Words{1, 2, 3}));
}

TEST(Calls, TheStackGrowsAndShrinks) {
  const std::string allocate =
      "stacksave.u64 d1; alloca.u64 d0, 32, 16; st.local.u32 [d0+28], 7; ld.local.u32 r0, [d0+28]; "
      "st.u32 [data], r0; stackrestore.u64 d1;";
  EXPECT_EQ(run({allocate}, Words(1)), Words{7});
  EXPECT_EQ(fault_of({allocate + "ld.local.u32 r0, [d0];"}).kind, Fault::Kind::kIllegalAddress);
  EXPECT_THAT(fault_of({.body = "call f;", .before = ".func f() { call f; }"}).message,
              HasSubstr("stack overflows"));
}

std::string text_variable(const std::string& name, const std::string& text) {
  std::string result = ".global .b8 " + name + "[] = {";
  for (const char c : text) result += fmt::format("{},", int{c});
  return result + "0};";
}

TEST(SystemCalls, PrintfFormatsItsPackedArguments) {
  testing::internal::CaptureStdout();
  run({.body =
           R"(.local .align 8 .b8 a[32]; st.u32 [a], -1; st.f64 [a+8], 2.5; mov.u64 d0, word; st.u64 [a+16], d0; st.u64 [a+24], 1<<40;
    cvta.local.u64 d1, a; mov.u64 d0, format; call (r0), vprintf, (d0, d1);)",
       .before = ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);" +
                 text_variable("format", "%3d %.2f %s %llx%%\n") + text_variable("word", "hi")},
      Words(1));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), " -1 2.50 hi 10000000000%\n");
}

TEST(SystemCalls, AFailedAssertionSaysWhatFailed) {
  const Fault fault =
      fault_of({.body = "mov.u64 d0, text; call __assertfail, (d0, d0, 12, d0, 1);",
                .before = ".extern .func __assertfail();" + text_variable("text", "x > 0")});
  EXPECT_EQ(fault.kind, Fault::Kind::kAssert);
  EXPECT_THAT(fault.message, HasSubstr(":12: x > 0: Assertion `x > 0` failed"));
}

TEST(SystemCalls, FreedMemoryIsOutOfReach) {
  const Fault fault =
      fault_of({.body = "call (d0), malloc, (4); st.u32 [d0], 1; call free, (d0); st.u32 [d0], 2;",
                .before = ".extern .func malloc(); .extern .func free();"});
  EXPECT_THAT(fault.message, HasSubstr("out of range: st.u32 [d0], 2"));
}

}  // namespace
}  // namespace simgpu::interp::test
