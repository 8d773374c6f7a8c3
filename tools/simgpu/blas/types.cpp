#include "simgpu/blas/types.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "interp/floats.hpp"
#include "simgpu/blas/library.hpp"

namespace simgpu::blas {
namespace {

struct Facts {
  Type type;
  const char* name;
  Index size;
  const interp::Format* format;
};

constexpr Facts kTypes[] = {
    {kF32, "f32", 4, &interp::kF32},
    {kF16, "f16", 2, &interp::kF16},
    {kI8, "i8", 1, nullptr},
    {kBf16, "bf16", 2, &interp::kBf16},
    {kF64, "f64", 8, &interp::kF64},
    {kI32, "i32", 4, nullptr},
    {kE4m3, "e4m3", 1, &interp::kE4m3},
    {kE5m2, "e5m2", 1, &interp::kE5m2},
};
constexpr Facts kOther{kComplexF32, "other", 1, nullptr};

const Facts& facts_of(Type type) {
  for (const Facts& facts : kTypes) {
    if (facts.type == type) return facts;
  }
  return kOther;
}

struct ComputeCode {
  int code;
  Compute compute;
  int since = 110000;
};

constexpr ComputeCode kComputeCodes[] = {
    {64, {kF16}},
    {65, {.sum = kF16, .pedantic = true}},
    {68, {kF32}},
    {69, {.sum = kF32, .pedantic = true}},
    {70, {kF64}},
    {71, {.sum = kF64, .pedantic = true}},
    {72, {kI32}},
    {73, {.sum = kI32, .pedantic = true}},
    {74, {kF32, Narrowing::kF16, true}},
    {75, {kF32, Narrowing::kBf16, true}},
    {77, {kF32, Narrowing::kTf32, true}},
    {78, {kF32, Narrowing::kNone, true}, 120900},
    {79, {kF64}, 130100},
};

struct Combination {
  Type sum;
  Type input;
  Type output;
  int first_sm = 50;
  Status below = kNotSupported;
};

constexpr Combination kCombinations[] = {
    {kF16, kF16, kF16, 53, kArchMismatch},
    {kI32, kI8, kI32, 61},
    {kF32, kI8, kF32, 61},
    {kF32, kBf16, kBf16, 70},
    {kF32, kBf16, kF32, 70},
    {kF32, kF16, kF16},
    {kF32, kF16, kF32},
    {kF32, kF32, kF32},
    {kF64, kF64, kF64},
};

double rounded(double value, const interp::Format& format) {
  return interp::decode(interp::encode(value, format), format);
}

}  // namespace

Compute compute_of(int code) {
  if (major() == 10) {
    const auto sum = static_cast<Type>(code);
    demand(sum == kF16 || sum == kF32 || sum == kF64 || sum == kI32, kNotSupported);
    return {sum};
  }
  const auto* row = std::ranges::find(kComputeCodes, code, &ComputeCode::code);
  demand(row != std::end(kComputeCodes) && row->since <= version(), kNotSupported);
  return row->compute;
}

void check_types(const Compute& compute, Type a, Type b, Type c, int sm) {
  demand(a == b, kNotSupported);
  if (c == kComplexF32 || c == kComplexF64) unsimulated("A product of complex matrices");
  const auto* row = std::ranges::find_if(kCombinations, [&](const Combination& one) {
    return one.sum == compute.sum && one.input == a && one.output == c;
  });
  demand(row != std::end(kCombinations), kNotSupported);
  demand(!compute.single_only || a == kF32, kNotSupported);
  demand(a != kBf16 || major() >= 11, kNotSupported);
  demand(sm >= row->first_sm, row->below);
}

Narrowing available(Narrowing narrowing, int sm) {
  return sm >= (narrowing == Narrowing::kF16 ? 70 : 80) ? narrowing : Narrowing::kNone;
}

Index size_of(Type type) { return facts_of(type).size; }
const char* name_of(Type type) { return facts_of(type).name; }

double load(Type type, const void* address) {
  const Facts& facts = facts_of(type);
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, facts.size);
  if (type == kI8) return static_cast<std::int8_t>(bits);
  if (type == kI32) return static_cast<std::int32_t>(bits);
  return interp::decode(bits, *facts.format);
}

void store(Type type, void* address, double value) {
  const Facts& facts = facts_of(type);
  if (type == kI8) value = std::clamp(std::nearbyint(value), -128.0, 127.0);
  if (is_fp8(type)) {
    const double largest = interp::decode(facts.format->largest(), *facts.format);
    value = std::clamp(value, -largest, largest);
  }
  const std::uint64_t bits =
      facts.format != nullptr ? interp::encode(value, *facts.format) : std::llrint(value);
  std::memcpy(address, &bits, facts.size);
}

double narrowed(double value, Narrowing narrowing) {
  if (narrowing == Narrowing::kNone) return value;
  if (narrowing == Narrowing::kF16) return rounded(value, interp::kF16);
  return rounded(value, narrowing == Narrowing::kBf16 ? interp::kBf16 : interp::kTf32);
}

}  // namespace simgpu::blas
