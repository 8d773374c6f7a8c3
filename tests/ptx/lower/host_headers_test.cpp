// The host halves of NVIDIA's headers take the place of the model. Their NaNs count bit for bit.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "cases/operation.hpp"
#include "simulation.hpp"

#if __has_include(<cuda_fp4.h>)
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#endif

namespace gpushim::cases {
namespace {

float f32(u64 bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }
__half_raw f16(u64 bits) { return {static_cast<unsigned short>(bits)}; }
__nv_bfloat16_raw bf16(u64 bits) { return {static_cast<unsigned short>(bits)}; }
u64 bits_of(__half_raw value) { return value.x; }
u64 bits_of(__nv_bfloat16_raw value) { return value.x; }

// One element at a time, as the header converts it.
void expect_as_header(std::string_view pattern, const std::function<u64(u64)>& convert) {
  static const std::vector<Operation> operations = conversion_operations();
  for (const std::string& opcode : spellings(pattern)) {
    const auto found = std::ranges::find(operations, opcode, &Operation::name);
    ASSERT_NE(found, operations.end()) << opcode;
    Operation operation = *found;
    const bool two_sources = operation.sources.size() == 2;
    const u64 mask = ones(operation.results[0].bits);
    operation.model = [=](const Row& row, int element) {
      return Expected{convert(row[two_sources ? 1 - element : 0]) & mask};
    };
    expect_right_everywhere(recipe_of(operation));
  }
}

TEST(HostHeaders, AgreeOnPairsOfF16) {
  expect_as_header("cvt.rn.f16x2.f32", [](u64 a) { return bits_of(__float2half_rn(f32(a))); });
  expect_as_header("cvt.rz.f16x2.f32", [](u64 a) { return bits_of(__float2half_rz(f32(a))); });
}

TEST(HostHeaders, AgreeOnConversionsToBf16) {
  const std::pair<const char*, __nv_bfloat16 (*)(float)> roundings[] = {
      {"cvt.rn.<bf16|bf16x2>.f32", __float2bfloat16_rn},
      {"cvt.rz.<bf16|bf16x2>.f32", __float2bfloat16_rz},
      {"cvt.rm.bf16.f32", __float2bfloat16_rd},
      {"cvt.rp.bf16.f32", __float2bfloat16_ru}};
  for (const auto& row : roundings) {
    expect_as_header(row.first, [&](u64 a) { return bits_of(row.second(f32(a))); });
  }
  expect_as_header("cvt.rn.bf16.f64",
                   [](u64 a) { return bits_of(__double2bfloat16(std::bit_cast<double>(a))); });
  expect_as_header("cvt.rn.bf16.f16",
                   [](u64 a) { return bits_of(__float2bfloat16_rn(__half2float(f16(a)))); });
}

TEST(HostHeaders, AgreeOnConversionsFromBf16) {
  expect_as_header("cvt.f32.bf16",
                   [](u64 a) { return std::bit_cast<std::uint32_t>(__bfloat162float(bf16(a))); });
  expect_as_header("cvt.rn.f16.bf16",
                   [](u64 a) { return bits_of(__float2half_rn(__bfloat162float(bf16(a)))); });
}

TEST(HostHeaders, AgreeOnIntegersToAndFromBf16) {
#if __has_include(<cuda_fp4.h>)
  expect_as_header("cvt.rn.bf16.s16", [](u64 a) { return bits_of(__short2bfloat16_rn(a)); });
  expect_as_header("cvt.rn.bf16.s32", [](u64 a) { return bits_of(__int2bfloat16_rn(a)); });
  expect_as_header("cvt.rn.bf16.u32", [](u64 a) { return bits_of(__uint2bfloat16_rn(a)); });
  expect_as_header("cvt.rn.bf16.s64", [](u64 a) { return bits_of(__ll2bfloat16_rn(a)); });
  expect_as_header("cvt.rn.bf16.u64", [](u64 a) { return bits_of(__ull2bfloat16_rn(a)); });
  expect_as_header("cvt.rzi.s16.bf16", [](u64 a) { return __bfloat162short_rz(bf16(a)); });
  expect_as_header("cvt.rzi.s32.bf16", [](u64 a) { return __bfloat162int_rz(bf16(a)); });
  expect_as_header("cvt.rzi.u32.bf16", [](u64 a) { return __bfloat162uint_rz(bf16(a)); });
  expect_as_header("cvt.rzi.s64.bf16", [](u64 a) { return __bfloat162ll_rz(bf16(a)); });
  expect_as_header("cvt.rzi.u64.bf16", [](u64 a) { return __bfloat162ull_rz(bf16(a)); });
#else
  GTEST_SKIP() << "these are checked against the headers of CUDA 12.8 and later";
#endif
}

TEST(HostHeaders, AgreeOnFp8) {
  for (const __nv_fp8_interpretation_t kind : {__NV_E4M3, __NV_E5M2}) {
    const std::string type = kind == __NV_E4M3 ? "e4m3x2" : "e5m2x2";
    const std::string to = "cvt.rn.satfinite." + type;
    expect_as_header(to + ".f32",
                     [=](u64 a) { return __nv_cvt_float_to_fp8(f32(a), __NV_SATFINITE, kind); });
    expect_as_header(to + ".f16x2",
                     [=](u64 a) { return __nv_cvt_halfraw_to_fp8(f16(a), __NV_SATFINITE, kind); });
    expect_as_header(to + ".bf16x2", [=](u64 a) {
      return __nv_cvt_bfloat16raw_to_fp8(bf16(a), __NV_SATFINITE, kind);
    });
    expect_as_header("cvt.rn.f16x2." + type,
                     [=](u64 a) { return __nv_cvt_fp8_to_halfraw(a, kind).x; });
  }
}

TEST(HostHeaders, AgreeOnFp6Fp4AndScales) {
#if __has_include(<cuda_fp4.h>)
  for (const __nv_fp6_interpretation_t kind : {__NV_E2M3, __NV_E3M2}) {
    const std::string type = kind == __NV_E2M3 ? "e2m3x2" : "e3m2x2";
    expect_as_header(fmt::format("cvt.rn.satfinite.{}.f32", type),
                     [=](u64 a) { return __nv_cvt_float_to_fp6(f32(a), kind, cudaRoundNearest); });
    expect_as_header("cvt.rn.f16x2." + type,
                     [=](u64 a) { return __nv_cvt_fp6_to_halfraw(a, kind).x; });
  }
  expect_as_header("cvt.rn.satfinite.e2m1x2.f32", [](u64 a) {
    return __nv_cvt_float_to_fp4(f32(a), __NV_E2M1, cudaRoundNearest);
  });
  expect_as_header("cvt.rn.f16x2.e2m1x2",
                   [](u64 a) { return __nv_cvt_fp4_to_halfraw(a, __NV_E2M1).x; });

  for (const std::string& start : spellings("cvt.<rz|rp><|.satfinite>.ue8m0x2")) {
    const auto rounding = Opcode(start).has("rz") ? cudaRoundZero : cudaRoundPosInf;
    const auto limit = Opcode(start).has("satfinite") ? __NV_SATFINITE : __NV_NOSAT;
    expect_as_header(start + ".f32",
                     [=](u64 a) { return __nv_cvt_float_to_e8m0(f32(a), limit, rounding); });
    expect_as_header(start + ".bf16x2",
                     [=](u64 a) { return __nv_cvt_bfloat16raw_to_e8m0(bf16(a), limit, rounding); });
  }
  expect_as_header("cvt.rn.bf16x2.ue8m0x2", [](u64 a) { return __nv_cvt_e8m0_to_bf16raw(a).x; });
#else
  GTEST_SKIP() << "these formats came with the headers of CUDA 12.8";
#endif
}

}  // namespace
}  // namespace gpushim::cases
