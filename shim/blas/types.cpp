#include "blas/types.hpp"

#include <algorithm>
#include <array>

#include "api/functions.hpp"
#include "base/text.hpp"

namespace gpushim::blas {
namespace {

using enum Type;

struct ComputeRow {
  int number;
  Compute compute;
};

// The first row of a type and strictness is its plain form.
constexpr auto kComputeTypes = std::to_array<ComputeRow>({
    {64, {kF16}},
    {65, {kF16, true}},
    {68, {kF32}},
    {69, {kF32, true}},
    {70, {kF64}},
    {71, {kF64, true}},
    {72, {kI32}},
    {73, {kI32, true}},
    {74, {kF32}},  // FAST_16F
    {75, {kF32}},  // FAST_16BF
    {77, {kF32}},  // FAST_TF32
    {78, {kF32}},  // EMULATED_16BFX9
    {79, {kF64}},  // EMULATED_FIXEDPOINT
    {0, {kF32}},   // from here on, cuBLAS 10's
    {1, {kF64}},
    {2, {kF16}},
    {10, {kI32}},
});

// Compute, scale, inputs, output.
constexpr auto kListed = std::to_array<std::array<Type, 4>>({
    {kF16, kF16, kF16, kF16},
    {kI32, kI32, kI8, kI32},
    {kI32, kF32, kI8, kI8},
    {kF32, kF32, kBf16, kBf16},
    {kF32, kF32, kF16, kF16},
    {kF32, kF32, kI8, kF32},
    {kF32, kF32, kBf16, kF32},
    {kF32, kF32, kF16, kF32},
    {kF32, kF32, kF32, kF32},
    {kF64, kF64, kF64, kF64},
});

}  // namespace

int size_of(Type type) {
  if (type == kF64) return 8;
  if (type == kF32 || type == kI32) return 4;
  if (type == kF16 || type == kBf16) return 2;
  return type == kI8 || is_fp8(type) ? 1 : 0;
}

std::string name_of(Type type) {
  const std::string_view name = api::enum_name("cudaDataType", static_cast<int>(type));
  return name.empty() ? fmt::to_string(static_cast<int>(type)) : std::string(name);
}

bool is_fp8(Type type) { return type == kE4m3 || type == kE5m2; }

bool is_complex_or_packed(Type type) {
  const std::string name = name_of(type);
  return name.starts_with("CUDA_C_") || name.starts_with("CUDA_R_4") ||
         name.starts_with("CUDA_R_6F");
}

Type arithmetic_for(Type type) {
  if (type == kI8 || type == kI32) return kI32;
  return type == kF64 ? kF64 : kF32;
}

std::optional<Compute> Compute::from(std::int64_t number) {
  const auto* row = std::ranges::find(kComputeTypes, number, &ComputeRow::number);
  return row != kComputeTypes.end() ? std::optional(row->compute) : std::nullopt;
}

int Compute::number(int major) const {
  if (major == kOldMajor) return static_cast<int>(type);
  const auto is_this = [&](const ComputeRow& row) {
    return row.compute.type == type && row.compute.pedantic == pedantic;
  };
  return std::ranges::find_if(kComputeTypes, is_this)->number;
}

bool is_listed(Type compute, Type scale, Type inputs, Type output) {
  return std::ranges::count(kListed, std::array{compute, scale, inputs, output}) > 0;
}

bool is_listed_fp8(Type a, Type b, Type c, Type d) {
  if (!is_fp8(a) || !is_fp8(b) || (a == kE5m2 && b == kE5m2)) return false;
  if (c == kF32) return d == kF32;
  return (c == kF16 || c == kBf16) && (d == c || d == kE4m3 || (d == kE5m2 && a != b));
}

}  // namespace gpushim::blas
