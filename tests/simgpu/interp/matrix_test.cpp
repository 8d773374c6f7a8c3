#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <bit>
#include <functional>

#include "simgpu/interp/device.hpp"

namespace simgpu::interp::test {
namespace {

struct Cell {
  u32 row, column;
};
// The manual's formulas, from groupID, threadID_in_group and the element's number.
using Layout = Cell (*)(u32 g, u32 t, u32 i);
#define LAYOUT(row, column) [](u32 g, u32 t, [[maybe_unused]] u32 i) { return Cell{row, column}; }

struct Encoding {
  unsigned width;
  u64 (*of)(int);
};
constexpr Encoding kHalf{16, [](int v) -> u64 { return __half_raw(__float2half(v)).x; }};
constexpr Encoding kBfloat{16,
                           [](int v) -> u64 { return __nv_bfloat16_raw(__float2bfloat16(v)).x; }};
constexpr Encoding kFloat{32,
                          [](int v) -> u64 { return std::bit_cast<u32>(static_cast<float>(v)); }};
constexpr Encoding kDouble{64, [](int v) { return std::bit_cast<u64>(static_cast<double>(v)); }};
constexpr Encoding kFp8{
    8, [](int v) -> u64 { return __nv_cvt_float_to_fp8(v, __NV_SATFINITE, __NV_E4M3); }};
constexpr Encoding integer(unsigned width) {
  return {width, [](int v) -> u64 { return v; }};
}

int a_at(Cell at) {
  return static_cast<int>((at.row * 7 + at.column * at.column * 3 + at.row * at.column) % 11) - 5;
}
int b_at(Cell at) {
  return static_cast<int>((at.row * at.row + at.column * 5 + at.row / 3) % 13) - 6;
}
int c_at(Cell at) { return static_cast<int>(at.row * 8 + at.column); }
int product_at(Cell at, u32 depth, const std::function<int(Cell)>& a = a_at) {
  int sum = c_at(at);
  for (u32 k = 0; k < depth; ++k) sum += a({at.row, k}) * b_at({k, at.column});
  return sum;
}

struct Operand {
  Encoding encoding;
  u32 elements;
  Layout layout;
};

// Each lane has 8 words for each of d, a, b and c, and then its metadata.
constexpr u32 kLaneWords = 40;

void put(Words& words, u32 bit, const Encoding& encoding, int value) {
  for (u32 i = 0; i < encoding.width; ++i)
    words[(bit + i) / 32] |= (encoding.of(value) >> i & 1) << (bit + i) % 32;
}

void place(Words& words, u32 slot, const Operand& operand, const std::function<int(Cell)>& value) {
  for (u32 lane = 0; lane < 32; ++lane) {
    for (u32 i = 0; i < operand.elements; ++i) {
      put(words, (lane * kLaneWords + slot * 8) * 32 + i * operand.encoding.width, operand.encoding,
          value(operand.layout(lane / 4, lane % 4, i)));
    }
  }
}

// `kept` is A as its registers hold it, and `full` as the product sees it.
void expect_product(const std::string& form, u32 depth, const Operand& a, const Operand& b,
                    const Operand& c, const std::string& more_operands = "",
                    Words words = Words(32 * kLaneWords),
                    const std::function<int(Cell)>& full = a_at) {
  std::string before = fmt::format("mad.wide.u32 own, tid, {}, data; ld.u32 r0, [own+128];",
                                   kLaneWords * 4),
              after, operands;
  const Operand* slots[] = {&c, &a, &b, &c};
  for (u32 slot = 0; slot < 4; ++slot) {
    const u32 bits = std::max(slots[slot]->encoding.width, 32U);
    for (u32 i = 0; i < slots[slot]->elements * slots[slot]->encoding.width / bits; ++i) {
      const std::string name = fmt::format("m{}{}", slot, i),
                        address = fmt::format("[own+{}]", slot * 32 + i * bits / 8);
      before += fmt::format(".reg .b{} {}; ld.b{} {},{};", bits, name, bits, name, address);
      after += fmt::format("st.b{}{},{};", bits, address, name);
      operands += fmt::format("{}{}", i > 0 ? "," : slot > 0 ? "},{" : " {", name);
    }
  }
  place(words, 1, a, a_at);
  place(words, 2, b, b_at);
  place(words, 3, c, c_at);
  const Words result = run(
      {fmt::format("{}mma.sync.aligned.{}{}}}{};{}", before, form, operands, more_operands, after),
       32},
      words);
  place(words, 0, c, [&](Cell at) { return product_at(at, depth, full); });
  EXPECT_EQ(result, words) << form;
}

constexpr Layout kSums = LAYOUT(g + (i < 2 ? 0 : 8), t * 2 + (i & 1));
constexpr Layout kHalfA = LAYOUT(g + (i % 4 < 2 ? 0 : 8), t * 2 + (i & 1) + (i < 4 ? 0 : 8));
constexpr Layout kHalfB = LAYOUT(t * 2 + (i & 1) + i / 2 * 8, g);
constexpr Layout kByteA = LAYOUT(g + (i % 8 < 4 ? 0 : 8), t * 4 + (i & 3) + (i < 8 ? 0 : 16));
constexpr Layout kByteB = LAYOUT(t * 4 + (i & 3) + i / 4 * 16, g);
constexpr Layout kWordA = LAYOUT(g + i % 2 * 8, t + i / 2 * 4);
constexpr Layout kWordB = LAYOUT(t + i * 4, g);

TEST(Mma, MultipliesFragmentsLaidOutAsInTheManual) {
  expect_product("m16n8k16.row.col.f32.bf16.bf16.f32", 16, {kBfloat, 8, kHalfA},
                 {kBfloat, 4, kHalfB}, {kFloat, 4, kSums});
  expect_product("m16n8k8.row.col.f16.f16.f16.f16", 8, {kHalf, 4, kHalfA}, {kHalf, 2, kHalfB},
                 {kHalf, 4, kSums});
  expect_product("m16n8k8.row.col.f32.tf32.tf32.f32", 8, {kFloat, 4, kWordA}, {kFloat, 2, kWordB},
                 {kFloat, 4, kSums});
  expect_product("m16n8k8.row.col.f64.f64.f64.f64", 8, {kDouble, 4, kWordA}, {kDouble, 2, kWordB},
                 {kDouble, 4, kSums});
  expect_product("m16n8k32.row.col.f32.e4m3.e4m3.f32", 32, {kFp8, 16, kByteA}, {kFp8, 8, kByteB},
                 {kFloat, 4, kSums});
  expect_product("m16n8k32.row.col.satfinite.s32.s8.s8.s32", 32, {integer(8), 16, kByteA},
                 {integer(8), 8, kByteB}, {integer(32), 4, kSums});
  expect_product("m8n8k32.row.col.s32.s4.s4.s32", 32, {integer(4), 8, LAYOUT(g, t * 8 + i)},
                 {integer(4), 8, LAYOUT(t * 8 + i, g)}, {integer(32), 2, kSums});
}

TEST(Mma, Sm70sShapeIsFourSeparateProducts) {
  // Product g % 4 takes its own rows of A and C and its own columns of B.
#define LOW(n) (g % 4 * 8 + g / 4 * 4 + (n))
  expect_product(
      "m8n8k4.row.col.f32.f16.f16.f32", 4, {kHalf, 4, LAYOUT(LOW(t), i)},
      {kHalf, 4, LAYOUT(i, LOW(t))},
      {kFloat, 8, LAYOUT(LOW((t & 1) + (i & 2)), g % 4 * 8 + (i & 4) + (t & 2) + (i & 1))});
  expect_product("m8n8k4.col.row.f16.f16.f16.f16", 4, {kHalf, 4, LAYOUT(LOW(i), t)},
                 {kHalf, 4, LAYOUT(t, LOW(i))}, {kHalf, 8, LAYOUT(LOW(t), g % 4 * 8 + i)});
}

// Which two of each four columns are kept.
u32 indices_of(u32 row, u32 chunk) {
  return std::array{
      0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110}[(row + chunk * chunk + row / 8) % 6];
}
int sparse_a_at(Cell at) {
  const u32 indices = indices_of(at.row, at.column / 4);
  if (at.column % 4 == indices % 4) return a_at({at.row, at.column / 4 * 2});
  return at.column % 4 == indices / 4 ? a_at({at.row, at.column / 4 * 2 + 1}) : 0;
}

TEST(Mma, SparseMetadataSaysWhereEachElementBelongs) {
  Words halves(32 * kLaneWords), bytes(32 * kLaneWords);
  for (u32 lane = 0; lane < 32; ++lane) {
    for (u32 nibble = 0; nibble < 8; ++nibble) {
      if (lane % 4 >= 2)
        halves[lane * kLaneWords + 32] |=
            indices_of(lane / 4 + nibble / 4 * 8, lane % 2 * 4 + nibble % 4) << nibble * 4;
      bytes[lane * kLaneWords + 32] |=
          indices_of(lane / 4 + lane % 2 * 8, lane % 4 / 2 * 8 + nibble) << nibble * 4;
    }
  }
  expect_product("sp::ordered_metadata.m16n8k32.row.col.f32.f16.f16.f32", 32, {kHalf, 8, kHalfA},
                 {kHalf, 8, kHalfB}, {kFloat, 4, kSums}, ", r0, 1", halves, sparse_a_at);
  expect_product("sp.m16n8k64.row.col.s32.s8.s8.s32", 64, {integer(8), 16, kByteA},
                 {integer(8), 16, kByteB}, {integer(32), 4, kSums}, ", r0, 0", bytes, sparse_a_at);
}

Words first_sum(const std::string& instruction) {
  return run({instruction + "; st.u32 [data], r0;", 32}, Words(1));
}

TEST(Mma, CountsBitsSaturatesAndScales) {
  EXPECT_EQ(first_sum("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {r0, r1}, {0xff}, "
                      "{0x0f}, {1, 1}"),
            Words{17});
  EXPECT_EQ(first_sum("mma.sync.aligned.m8n8k16.row.col.satfinite.s32.u8.u8.s32 {r0, r1}, {-1}, "
                      "{-1}, {0x7fffff00, 0}"),
            Words{0x7fffffff});
  // 32 ones scaled by 2 * 1, and 32 scaled by 4 * 1.
  EXPECT_EQ(
      first_sum("mov.b32 r4, 0x22222222; "
                "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
                "{r0, r1, r2, r3}, {r4, r4, r4, r4}, {r4, r4}, {0, 0, 0, 0}, 0x8180, {0, 0}, "
                "0x7f7f0000, {2, 0}"),
      Words{std::bit_cast<u32>(192.0F)});
}

TEST(Mma, ASparseProductSkipsWhatItsMetadataLeavesOut) {
  // Of each four rows of B, the first two are ones and the others NaN.
  EXPECT_EQ(first_sum("and.b32 r4, tid, 1; setp.eq.u32 p0, r4, 0; selp.b32 r4, 0x3c003c00, -1, p0;"
                      "mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {r0, r1, r2, r3},"
                      "{0x3c003c00, 0x3c003c00}, {r4, r4}, {0, 0, 0, 0}, 0x44444444, 0"),
            Words{std::bit_cast<u32>(8.0F)});
}

TEST(Mma, NeedsTheWholeWarp) {
  EXPECT_THAT(
      fault_of({"mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {r0, r1}, {0}, {0}, {0, 0};", 31})
          .message,
      testing::HasSubstr("all 32 lanes"));
}

TEST(Wmma, MultipliesMatricesInMemoryOnOldAndNewGpus) {
  // A is 32 by 16 in columns at byte 0, B 16 by 8 in rows at 1024, and C in rows at 2048.
  Words words(1024);
  for (u32 i = 0; i < 512; ++i) put(words, i * 16, kHalf, a_at({i % 32, i / 32}));
  for (u32 i = 0; i < 128; ++i)
    put(words, 1024 * 8 + (i / 8 * 16 + i % 8) * 16, kHalf, b_at({i / 8, i % 8}));
  for (u32 i = 0; i < 256; ++i) words[512 + i] = kFloat.of(c_at({i / 8, i % 8}));
  Words expected = words;
  for (u32 i = 0; i < 256; ++i) expected[768 + i] = kFloat.of(product_at({i % 32, i / 32}, 16));
  const std::string a = "{r0,r1,r2,r3,r4,r5,r6,r7}", b = "{r10,r11,r12,r13,r14,r15,r16,r17}",
                    c = "{r20,r21,r22,r23,r24,r25,r26,r27}";
  const std::string body = fmt::format(
      "wmma.load.a.sync.aligned.col.m32n8k16.f16{}, [data]; "
      "wmma.load.b.sync.aligned.row.m32n8k16.global.f16{}, [data+1024], "
      "16;wmma.load.c.sync.aligned.row.m32n8k16.f32{}, [data+2048]; "
      "wmma.mma.sync.aligned.col.row.m32n8k16.f32.f32{},{},{},{}; "
      "wmma.store.d.sync.aligned.col.m32n8k16.f32 [data+3072],{};",
      a, b, c, c, a, b, c, c);
  for (const int sm : {70, 90})
    EXPECT_EQ(run({.body = body, .threads = 32, .sm = sm}, words), expected) << sm;
}

TEST(MatrixMoves, LoadStoreAndTransposeEightByEightTiles) {
  const Words numbered = tabulate(64, [](u32 i) { return (2 * i + 1) << 16 | 2 * i; });
  const Words transposed = tabulate(64, [](u32 i) {
    const u32 low = i / 32 * 64 + i % 4 * 16 + i % 32 / 4;
    return (low + 8) << 16 | low;
  });
  const auto through = [&](const std::string& middle) {
    return run(
        {R"(.shared .align 16 .u32 s[64]; ld.u32 r0, [own]; ld.u32 r1, [own+128]; mov.u32 r2, s; mad.lo.u32 r3, tid, 4, r2; mad.lo.u32 r4, tid, 16, r2;
      st.shared.u32 [r3], r0; st.shared.u32 [r3+128], r1;)" +
             middle + "st.u32 [own], r0; st.u32 [own+128], r1;",
         32},
        numbered);
  };
  EXPECT_EQ(through("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {r1, r0}, [r4]; mov.b64 d0, {r1, "
                    "r0}; mov.b64 {r0, r1}, d0;"),
            numbered);
  EXPECT_EQ(through("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {r0, r1}, [r4];"), transposed);
  EXPECT_EQ(through("movmatrix.sync.aligned.m8n8.trans.b16 r0, r0; "
                    "movmatrix.sync.aligned.m8n8.trans.b16 r1, r1;"),
            transposed);
  EXPECT_EQ(through("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [r4], {r0, r1}; ld.shared.u32 "
                    "r0, [r3]; ld.shared.u32 r1, [r3+128];"),
            transposed);
}

}  // namespace
}  // namespace simgpu::interp::test
