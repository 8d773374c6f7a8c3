// The layouts are read off the address arithmetic that ptxas 12.9 makes of wmma.load for each GPU.
#include <bit>

#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

struct KnownLayout {
  std::vector<int> gpus;
  std::string_view forms;  // each a matrix, its order in memory, the shape and the type
  // What each bit of a lane's number adds, and then each bit of an element's: r8 is eight rows,
  // c2 two columns, and r0 nothing.
  std::string_view steps;
};

const std::vector<KnownLayout>& known_layouts() {
  static const std::vector<int> volta = {70, 72}, later = {75, 80, 120}, bytes = {72, 75, 80, 120};
  static const std::vector<KnownLayout> all = {
      {volta, "a.row.m16n16k16.f16", "r1 r2 r8 r0 r4 c1 c2 c4 c8"},
      {volta, "a.col.m16n16k16.f16", "c1 c2 r8 r0 r4 r1 r2 c4 c8"},
      {volta, "a.row.m32n8k16.f16", "r1 r2 r8 r16 r4 c1 c2 c4 c8"},
      {volta, "a.col.m32n8k16.f16", "c1 c2 r8 r16 r4 r1 r2 c4 c8"},
      {volta, "a.row.m8n32k16.f16", "r1 r2 r0 r0 r4 c1 c2 c4 c8"},
      {volta, "a.col.m8n32k16.f16", "c1 c2 r0 r0 r4 r1 r2 c4 c8"},
      {volta, "b.col.m16n16k16.f16", "c1 c2 r0 c8 c4 r1 r2 r4 r8"},
      {volta, "b.row.m16n16k16.f16", "r1 r2 r0 c8 c4 c1 c2 r4 r8"},
      {volta, "b.col.m32n8k16.f16", "c1 c2 r0 r0 c4 r1 r2 r4 r8"},
      {volta, "b.row.m32n8k16.f16", "r1 r2 r0 r0 c4 c1 c2 r4 r8"},
      {volta, "b.col.m8n32k16.f16", "c1 c2 c8 c16 c4 r1 r2 r4 r8"},
      {volta, "b.row.m8n32k16.f16", "r1 r2 c8 c16 c4 c1 c2 r4 r8"},
      {volta, "c.row.m16n16k16.f16 c.col.m16n16k16.f16", "r1 r2 r8 c8 r4 c1 c2 c4"},
      {volta, "c.row.m16n16k16.f32 c.col.m16n16k16.f32", "r1 c2 r8 c8 r4 c1 r2 c4"},
      {volta, "c.row.m32n8k16.f16", "r1 r2 r8 r16 r4 c1 c2 c4"},
      {volta, "c.col.m32n8k16.f32", "r1 c2 r8 r16 r4 c1 r2 c4"},
      {volta, "c.col.m8n32k16.f16", "r1 r2 c8 c16 r4 c1 c2 c4"},
      {volta, "c.row.m8n32k16.f32", "r1 c2 c8 c16 r4 c1 r2 c4"},
      {later, "a.row.m16n16k16.f16 a.col.m16n16k16.f16", "c2 c4 r1 r2 r4 c1 r8 c8 r0"},
      {later, "a.row.m32n8k16.f16", "c2 c4 r1 r2 r4 c1 r8 c8 r16"},
      {later, "a.col.m8n32k16.f16", "c2 c4 r1 r2 r4 c1 c8 r0 r0"},
      {later, "b.row.m16n16k16.f16 b.col.m16n16k16.f16", "r2 r4 c1 c2 c4 r1 r8 c8 r0"},
      {later, "b.row.m32n8k16.f16", "r2 r4 c1 c2 c4 r1 r8 r0 r0"},
      {later, "b.col.m8n32k16.f16", "r2 r4 c1 c2 c4 r1 c8 r8 c16"},
      {later, "c.row.m16n16k16.f16 c.col.m16n16k16.f32", "c2 c4 r1 r2 r4 c1 r8 c8"},
      {later, "c.col.m32n8k16.f16 c.row.m32n8k16.f32", "c2 c4 r1 r2 r4 c1 r8 r16"},
      {later, "c.row.m8n32k16.f16 c.col.m8n32k16.f32", "r2 r4 c1 c2 c4 r1 c8 c16"},
      {bytes, "a.row.m16n16k16.s8", "c4 c8 r1 r2 r4 c1 c2 r8"},
      {bytes, "a.col.m32n8k16.s8", "c4 c8 r1 r2 r4 c1 c2 r8 r16"},
      {bytes, "b.row.m8n32k16.s8", "r4 r8 c1 c2 c4 r1 r2 c8 c16"},
      {bytes, "c.row.m16n16k16.s32", "c2 c4 r1 r2 r4 c1 r8 c8"},
      {{72, 75}, "c.row.m8n32k16.s32", "c2 c4 r1 r2 r4 c1 c8 c16"},
      {{80, 120}, "c.row.m8n32k16.s32", "r2 r4 c1 c2 c4 r1 c8 c16"},
      {{80, 120}, "a.row.m32n8k16.bf16", "c2 c4 r1 r2 r4 c1 r8 c8 r16"},
      {{80, 120}, "b.col.m16n16k16.bf16", "r2 r4 c1 c2 c4 r1 r8 c8"},
      {{80, 120}, "a.col.m16n16k8.tf32", "c1 c2 r1 r2 r4 r8 c4"},
      {{80, 120}, "b.row.m16n16k8.tf32", "r1 r2 c1 c2 c4 r4 c8"}};
  return all;
}

void expect_layout(int sm, std::string_view form, std::string_view layout) {
  constexpr u32 kStride = 32, kMatrixWords = 1024, kLaneWords = 8;
  const auto words = gpushim::split(form, '.');
  const auto steps = gpushim::split(layout, ' ');
  const u32 bytes = words[3].ends_with('8') ? 1 : words[3].ends_with("16") ? 2 : 4;
  const u32 elements = 1U << (steps.size() - 5);
  std::string registers, stores;
  for (u32 i = 0; i < elements * bytes / 4; ++i) {
    registers += fmt::format("{}{}", i == 0 ? "{r" : ",r", i);
    stores += fmt::format("st.b32 [own+{}], r{};", 4 * (kMatrixWords + i), i);
  }
  const Words before = tabulate(kMatrixWords + 32 * kLaneWords, [](u32 i) {
    return i < kMatrixWords ? std::rotl(i * 0x9e3779b1, i % 7) : 0;
  });
  Words expected = before;
  for (u32 lane = 0; lane < 32; ++lane) {
    for (u32 i = 0; i < elements; ++i) {
      u32 at = 0;
      for (u32 bit = 0; bit < steps.size(); ++bit) {
        const u32 step = *gpushim::parse_number<u32>(steps[bit].substr(1));
        if ((i << 5 | lane) >> bit & 1) at += steps[bit][0] == words[1][0] ? step * kStride : step;
      }
      std::memcpy(reinterpret_cast<char*>(&expected[kMatrixWords + lane * kLaneWords]) + i * bytes,
                  reinterpret_cast<const char*>(before.data()) + at * bytes, bytes);
    }
  }
  const std::string body =
      fmt::format("wmma.load.sync.aligned.{}{}}}, [data], {}; mad.wide.u32 own, tid, {}, data;{}",
                  form, registers, kStride, 4 * kLaneWords, stores);
  EXPECT_TRUE(run({.body = body, .threads = 32, .sm = sm}, before) == expected)
      << form << " on sm_" << sm;
}

TEST(WmmaLayout, EachGpuLoadsTheElementsThatItsMachineCodeDoes) {
  for (const auto& [gpus, forms, steps] : known_layouts()) {
    for (const int sm : gpus) {
      for (const std::string_view form : gpushim::split(forms, ' ')) expect_layout(sm, form, steps);
    }
  }
}

// B is all ones. A is ones too, but for the registers that `change` gives a two.
Words first_sums(int sm, std::string_view change) {
  return run({.body = fmt::format(
                  "mov.b32 r0, 0x3c003c00; mov.b32 r1, r0; mov.b32 r2, r0;{}mov.b32 r3, 0; "
                  "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32{{r10,r11,r12,r13,r14,r15,r16,"
                  "r17}}, {{r1,r1,r1,r1,r2,r2,r2,r2}},{{r0,r0,r0,r0,r0,r0,r0,r0}}, "
                  "{{r3,r3,r3,r3,r3,r3,r3,r3}};cvt.rni.u32.f32 r10, r10; st.u32 [own], r10;",
                  change),
              .threads = 32,
              .sm = sm},
             Words(32));
}

TEST(WmmaLayout, TuringIgnoresTheRepeatsOfAFactor) {
  EXPECT_EQ(first_sums(75, "mov.b32 r2, 0x40004000;"), Words(32, 16));
}

TEST(WmmaLayout, OnVoltaEachPairOfQuadsMultipliesItsOwnCopy) {
  EXPECT_EQ(
      first_sums(70, "and.b32 r4, tid, 8; setp.ne.u32 p0, r4, 0; @p0 mov.b32 r2, 0x40004000;"),
      tabulate(32, [](u32 lane) { return lane & 8 ? 24 : 16; }));
}

}  // namespace
}  // namespace simgpu::interp::test
