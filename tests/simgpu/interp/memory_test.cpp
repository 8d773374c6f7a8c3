
#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using enum Fault::Kind;

TEST(Memory, VectorsAndWideRegistersMoveWhole) {
  EXPECT_EQ(
      run({R"(ld.global.nc.L1::no_allocate.L2::256B.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data];
    mov.b64 d0, {r7, r6}; mov.b64 d1, {r5, r4}; mov.b128 q0, {d0, d1}; st.relaxed.sys.b128 [data], q0;
    .reg .v2 .u32 v; mov.u32 v.x, r3; mov.u32 v.y, r2; st.v2.u32 [data+16], v; st.v2.u32 [data+24], {r1, _};)"},
          {1, 2, 3, 4, 5, 6, 7, 8}),
      (Words{8, 7, 6, 5, 4, 3, 2, 8}));
}

TEST(Memory, GenericAddressesReachEverySpace) {
  EXPECT_EQ(
      run({.body =
               R"(.local .u32 mine; cvta.local.u64 d0, mine; st.u32 [d0], 1; ld.local.u32 r0, [mine];
    cvta.shared.u64 d1, dynamic; st.u32 [d1+4], 2; cvta.to.shared.u64 d2, d1; ld.shared.u32 r1, [d2+4];
    cvta.const.u64 d3, table+4; ld.u32 r2, [d3]; isspacep.shared p0, d1; isspacep.global p1, d0; isspacep.const p2, d3;
    and.pred p0, p0, !p1; and.pred p0, p0, p2; selp.u32 r3, 4, 0, p0; st.v4.u32 [data], {r0, r1, r2, r3};)",
           .before = ".extern .shared .align 16 .b8 dynamic[]; .const .u32 table[] = {9, 3};",
           .dynamic_shared_bytes = 8},
          Words(4)),
      (Words{1, 2, 3, 4}));
}

TEST(Memory, WhatWasNeverWrittenIsNotZero) {
  EXPECT_THAT(run({".shared .u32 s; .local .u32 l; ld.u32 r1, [s]; ld.u32 r2, [l]; st.v4.u32 "
                   "[data], {r0, r1, r2, r3};"},
                  Words(4)),
              Each(testing::Ne(0)));
}

TEST(Memory, AFaultNamesTheKernelLineThreadAndAddress) {
  const Fault fault = fault_of(
      {".shared .u32 s[2]; mov.u32 r0, s; mad.lo.u32 r0, tid, 4, r0;\nst.shared.u32 [r0], 0;", 3});
  EXPECT_EQ(fault.kind, kIllegalAddress);
  EXPECT_THAT(fault.message, AllOf(HasSubstr("kernel k, line 10"), HasSubstr("thread (2,0,0)"),
                                   HasSubstr("shared address 0x408")));
}

TEST(Memory, EverySpaceChecksItsBounds) {
  for (const char* body :
       {"ld.u32 r0, [data+256];", "st.global.u8 [data+-1], 0;",
        ".local .u32 l; ld.local.u32 r0, [l+4];", "ld.param.u32 r0, [pointer+8];",
        "ld.const.u32 r0, [c+4];", "ld.const.u32 r0, [data];", "st.u32 [c], 0;",
        "ld.shared.u32 r0, [0];", ".local .u32 l; cvta.local.u64 d0, l; red.add.u32 [d0], 1;"}) {
    EXPECT_EQ(fault_of({.body = body, .before = ".const .u32 c;"}).kind, kIllegalAddress) << body;
  }
}

TEST(Memory, AVectorIsAlignedToItsWholeSize) {
  EXPECT_EQ(fault_of({"ld.v4.u32 {r0, r1, r2, r3}, [data+8];"}).kind, kMisalignedAddress);
  EXPECT_EQ(fault_of({".shared .u64 s[2]; st.shared.u64 [s+4], 0;"}).kind, kMisalignedAddress);
}

TEST(Atomics, EveryThreadsUpdateCounts) {
  EXPECT_EQ(
      run({R"(red.global.add.f32 [data], 0.5; atom.inc.u32 r0, [data+4], 9; atom.dec.u32 r0, [data+8], 9; neg.s32 r1, tid;
    red.relaxed.gpu.min.s32 [data+12], r1; mov.b32 r2, 0x3f804000; red.add.noftz.bf16x2 [data+16], r2; red.xor.b32 [data+20], tid;
    red.global.add.v2.f32 [data+24], {1.0, 2.0};)",
           64},
          Words(8)),
      (Words{0x42000000, 4, 6, 0xffffffc1, 0x42804300, 0, 0x42800000, 0x43000000}));
}

TEST(Atomics, CompareAndSwapComparesAllBits) {
  EXPECT_EQ(
      run({R"(mov.b128 q1, {1, 0}; mov.b128 q2, {7, 7}; atom.cas.b128 q0, [data], q1, q2; atom.cas.b16 h0, [data+2], 0, 5;
    atom.cas.b128 q3, [data+16], q0, q2;)"},
          {1, 0, 2, 0, 1, 0, 2, 0}),
      (Words{0x50001, 0, 2, 0, 7, 0, 7, 0}));
}

TEST(Atomics, OnlyGlobalAdditionFlushesSubnormals) {
  EXPECT_EQ(run({".shared .u32 s; st.u32 [s], 1; red.shared.add.f32 [s], 0f00000001; ld.u32 r0, "
                 "[s]; st.u32 [data], r0; red.add.f32 [data+4], 0f00000001;"},
                {0, 1}),
            (Words{2, 0}));
}

TEST(AsyncCopies, ArriveOnlyWhenTheirGroupIsAwaited) {
  EXPECT_EQ(run({R"(.shared .align 16 .u32 s[4]; st.v4.u32 [s], {9, 9, 9, 9};
    cp.async.ca.shared.global [s], [data], 8, 4; cp.async.commit_group; cp.async.ca.shared.global [s+8], [data+8], 4; cp.async.commit_group;
    ld.u32 r4, [s]; cp.async.wait_group 1; ld.v4.u32 {r0, r1, r2, r3}, [s]; cp.async.wait_all; ld.u32 r5, [s+8];
    st.v4.u32 [data], {r0, r1, r2, r3}; st.v2.u32 [data+16], {r4, r5};)"},
                {1, 2, 3, 4, 0, 0}),
            (Words{1, 0, 9, 9, 9, 3}));
}

TEST(Mbarriers, HoldThreadsUntilTheCopiesOfAllHaveArrived) {
  EXPECT_EQ(
      run({R"(.shared .u64 b; .shared .u32 s[64]; setp.eq.u32 p0, tid, 0; @p0 mbarrier.init.shared.b64 [b], 64; bar.sync 0;
    mov.u32 r1, s; mad.lo.u32 r2, tid, 4, r1; cp.async.ca.shared.global [r2], [own], 4; cp.async.mbarrier.arrive.shared.b64 [b];
    mbarrier.arrive.shared.b64 d0, [b]; wait: mbarrier.test_wait.shared.b64 p0, [b], d0; @!p0 bra wait;
    mad.lo.s32 r2, tid, -4, r1; ld.shared.u32 r0, [r2+252]; st.u32 [own], r0;)",
           64},
          tabulate(64, [](u32 i) { return i; })),
      tabulate(64, [](u32 i) { return 63 - i; }));
}

TEST(Mbarriers, CountTheBytesOfABulkCopy) {
  EXPECT_EQ(run({R"(.shared .u64 b; .shared .align 16 .u32 s[4]; mbarrier.init.shared.b64 [b], 1;
    mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [b], 16; mbarrier.try_wait.parity.shared.b64 p0, [b], 0; @p0 trap;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [data], 16, [b];
    mbarrier.try_wait.parity.shared.b64 p0, [b], 0; @!p0 trap; cp.async.bulk.global.shared::cta.bulk_group [data+16], [s], 16;)"},
                {1, 2, 3, 4, 0, 0, 0, 0}),
            (Words{1, 2, 3, 4, 1, 2, 3, 4}));
}

TEST(Mbarriers, MisuseFaults) {
  EXPECT_THAT(fault_of({".shared .u64 b; mbarrier.arrive.shared.b64 _, [b];"}).message,
              HasSubstr("not initialised"));
  EXPECT_EQ(fault_of({".shared .u64 b; mbarrier.init.shared.b64 [b], 1; w: "
                      "mbarrier.try_wait.parity.shared.b64 p0, [b], 0; @!p0 bra w;"})
                .kind,
            kHang);
}

}  // namespace
}  // namespace simgpu::interp::test
