
#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

TEST(Integers, ArithmeticFollowsTheManual) {
  expect_results({{"add.sat.s32 r0, 0x7fffffff, 5", 0x7fffffff},
                  {"sub.sat.s32 r0, -0x7fffffff, 5", 0x80000000},
                  {"add.u16x2 r0, 0x0001ffff, 0x00010002", 0x00020001},
                  {"mul.hi.s32 r0, -2, 3", 0xffffffff},
                  {"mul.hi.u64 d0, -1, -1", ~u64{1}},
                  {"mul.wide.s16 r0, -2, 3", 0xfffffffa},
                  {"mad.wide.u32 d0, -1, 2, 2", 0x200000000},
                  {"mad.hi.sat.s32 r0, 0x40000000, 8, 0x7ffffffe", 0x7fffffff},
                  {"mul24.lo.s32 r0, 0x00ffffff, 5", 0xfffffffb},
                  {"mad24.hi.u32 r0, 0xffffffff, 0x10000, 1", 0x1000000},
                  {"sad.s32 r0, -3, 4, 10", 17},
                  {"div.s32 r0, -7, 2", 0xfffffffd},
                  {"rem.s32 r0, -7, 2", 0xffffffff},
                  {"div.s64 d0, 1<<63, -1", u64{1} << 63},
                  {"div.u16 h0, -1, 2", 0x7fff},
                  {"abs.s16 h0, -5", 5},
                  {"min.s16x2 r0, 0x0001ffff, 0x80000005", 0x8000ffff},
                  {"max.relu.s32 r0, -4, -2", 0},
                  {"max.u32 r0, -4, 2", 0xfffffffc},
                  {"dp4a.s32.u32 r0, 0xff020304, 0xff010101, 1000", 1000 - 255 + 9},
                  {"dp2a.hi.u32.s32 r0, 0xffff0002, 0x01ff0000, 0", 65533}});
}

TEST(Integers, CarriesChain) {
  expect_results({{"add.cc.u32 r1, -1, 1; addc.cc.u32 r1, -1, 0; addc.u32 r0, 5, 0", 6},
                  {"sub.cc.u64 d1, 0, 1; subc.u32 r0, 5, 1", 3},
                  {"mad.lo.cc.u32 r1, -1, -1, -1; madc.hi.u32 r0, -1, -1, 0", 0xffffffff}});
}

TEST(Integers, BitOperationsFollowTheManual) {
  expect_results({{"popc.b32 r0, -1", 32},
                  {"clz.b64 r0, 1", 63},
                  {"clz.b32 r0, 0", 32},
                  {"brev.b32 r0, 6", 0x60000000},
                  {"bfind.s32 r0, -1", 0xffffffff},
                  {"bfind.s32 r0, -9", 3},
                  {"bfind.shiftamt.u64 r0, 1", 63},
                  {"fns.b32 r0, 0xaaaaaaaa, 3, 1", 3},
                  {"fns.b32 r0, 0xaaaaaaaa, 2, -1", 1},
                  {"fns.b32 r0, 1, 2, 1", 0xffffffff},
                  {"bfe.s32 r0, 0xf0, 4, 4", 0xffffffff},
                  {"bfe.s32 r0, 0x80000000, 40, 3", 0xffffffff},
                  {"bfe.u32 r0, -1, 28, 8", 15},
                  {"bfe.s32 r0, -1, 4, 0x100", 0},
                  {"bfi.b32 r0, 0xff, 1, 28, 8", 0xf0000001},
                  {"szext.wrap.s32 r0, 0x80, 40", 0xffffff80},
                  {"szext.clamp.u32 r0, -1, 40", 0xffffffff},
                  {"bmsk.wrap.b32 r0, 1, 2", 6},
                  {"bmsk.clamp.b32 r0, 4, 99", 0xfffffff0},
                  {"bmsk.clamp.b32 r0, 32, 1", 0},
                  {"shl.b32 r0, 1, 32", 0},
                  {"shr.s16 h0, -2, 99", 0xffff},
                  {"shr.u32 r0, -1, 31", 1},
                  {"shr.b64 d0, -1, 64", 0},
                  {"shf.l.wrap.b32 r0, 0x80000000, 1, 33", 3},
                  {"shf.r.clamp.b32 r0, 1, 2, 40", 2},
                  {"lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
                  {"lop3.and.b32 _|p1, 1, 1, 1, 0x80, 1; selp.u32 r0, 4, 5, p1", 4},
                  {"cnot.b16 h0, 0", 1},
                  {"prmt.b32 r0, 0x83020100, 0x07060504, 0xb370", 0xff830700},
                  {"prmt.b32.b4e r0, 0x03020100, 0x07060504, 1", 0x06070001}});
}

TEST(Integers, ComparisonsRespectTheType) {
  expect_results({{"setp.lt.s32 p0, -1, 0", 1},
                  {"setp.lo.u32 p0, -1, 0", 0},
                  {"setp.eq.b16 p0, 0x10001, 1", 1},
                  {"setp.gt.xor.s64 p1|p2, 1, 0, 1; selp.u32 r0, 4, 5, p2", 4},
                  {"setp.eq.u32 p1, 1, 1; setp.eq.and.u32 p0, 1, 1, !p1", 0},
                  {"set.ge.f32.s32 r0, 1, 1", 0x3f800000},
                  {"set.ne.u32.u16 r0, 1, 2", 0xffffffff},
                  {"slct.u32.s32 r0, 1, 2, -1", 2}});
}

TEST(Integers, VideoInstructionsFollowTheManual) {
  expect_results(
      {{"vsub4.s32.s32.s32.sat r0, 0x807f0005, 0x01ff0106, 0", 0x807fffff},
       {"vabsdiff4.u32.u32.u32.add r0, 0x01020304, 0x04030201, 100", 108},
       {"vset4.u32.u32.ne r0, 0x01020304, 0x01ff03ff, 0", 0x00010001},
       {"vavrg2.s32.s32.s32 r0, 0xffff0001, 0xfffe0002, 0", 0xfffe0002},
       {"mov.b32 r1, 0x00010002; mov.b32 r2, 0x00300040; vadd2.u32.u32.u32 r3.h1, r1.h01, r2, "
        "0x9999; mov.b32 r0, r3",
        0x00329999},
       {"vshl.u32.u32.u32.clamp.add r0, 3, 4, 1", 49},
       {"vshr.u32.u32.u32.wrap r0, 8, 33", 4},
       {"mov.b32 r1, 0xff00; vadd.s32.u32.s32.sat r3.b1, r1.b1, 1, -1; mov.b32 r0, r3", 0xffff7fff},
       {"mov.b32 r1, 256; vmad.s32.s32.s32.shr7 r0, -r1, 2, 128", 0xfffffffd}});
}

TEST(Integers, ConversionsExtendAndSaturate) {
  expect_results({{"cvt.s32.s8 r0, 0x80", 0xffffff80},
                  {"cvt.s8.s32 r0, 0x180", 0xffffff80},
                  {"cvt.u64.s16 d0, -1", ~u64{0}},
                  {"cvt.sat.u8.s32 r0, -3", 0},
                  {"cvt.sat.s32.u64 r0, -1", 0x7fffffff},
                  {"cvt.pack.sat.s16.s32 r0, 70000, -70000", 0x7fff8000},
                  {"cvt.pack.sat.u4.s32.b32 r0, 99, 3, 0xabcdef12", 0xcdef12f3}});
}

}  // namespace
}  // namespace simgpu::interp::test
