#pragma once

#include <cstdint>
#include <optional>
#include <string>

// cuBLAS's numbers for types. They are spelled out because no one toolkit's headers have them all.
namespace gpushim::blas {

// A cudaDataType.
enum class Type : std::int32_t {
  kF32 = 0,
  kF64 = 1,
  kF16 = 2,
  kI8 = 3,
  kI32 = 10,
  kBf16 = 14,
  kE4m3 = 28,
  kE5m2 = 29,
};

// In bytes; 0 for a type that no fallback knows.
int size_of(Type type);
std::string name_of(Type type);
bool is_fp8(Type type);
bool is_complex_or_packed(Type type);
// The type in which values of `type` are added and multiplied: f64, f32 or i32.
Type arithmetic_for(Type type);

// What a compute type asks for, without its licence to be faster and less exact.
struct Compute {
  Type type = Type::kF32;
  bool pedantic = false;

  // From a cublasComputeType_t, or the cudaDataType that cuBLAS 10 took in its place.
  static std::optional<Compute> from(std::int64_t number);
  // As a cuBLAS of this major version takes it.
  int number(int major) const;
};

// The last cuBLAS without cublasComputeType_t, and without math modes but for the first two.
inline constexpr int kOldMajor = 10;
inline constexpr int kFirstComputeType = 64;

// Whether the manual lists real inputs and an output of these types for this compute and scale.
bool is_listed(Type compute, Type scale, Type inputs, Type output);
// The same for cuBLASLt's fp8 table.
bool is_listed_fp8(Type a, Type b, Type c, Type d);

}  // namespace gpushim::blas
