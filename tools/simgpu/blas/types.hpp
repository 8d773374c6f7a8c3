#pragma once

#include <cstddef>
#include <cstdint>

// cuBLAS's types of data and of computation, and which go together on which GPU.
namespace simgpu::blas {

using Index = std::int64_t;

// cudaDataType. Any other value may be passed too.
enum Type : int {
  kF32 = 0,
  kF64 = 1,
  kF16 = 2,
  kI8 = 3,
  kComplexF32 = 4,
  kComplexF64 = 5,
  kI32 = 10,
  kBf16 = 14,
  kE4m3 = 28,
  kE5m2 = 29,
  kE2m1 = 33,
};

enum Operation : int { kPlain, kTransposed, kConjugated };

// How far single-precision inputs may be rounded. The simulator takes every such licence.
enum class Narrowing { kNone, kF16, kBf16, kTf32 };

struct Compute {
  Type sum;
  Narrowing narrowing = Narrowing::kNone;
  bool single_only = false;  // the FAST and EMULATED types take nothing but f32
  bool pedantic = false;
};

// A cublasComputeType_t or, in cuBLAS 10, a cudaDataType. Refuses what this release lacks.
Compute compute_of(int code);
// Refuses a combination that is outside cublasGemmEx's table, or that this GPU lacks.
void check_types(const Compute& compute, Type a, Type b, Type c, int sm);
Narrowing available(Narrowing narrowing, int sm);

inline bool is_fp8(Type type) { return type == kE4m3 || type == kE5m2; }
inline bool is_aligned(const void* pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}
Index size_of(Type type);
const char* name_of(Type type);

double load(Type type, const void* address);
// Rounds to nearest. 8-bit types saturate.
void store(Type type, void* address, double value);
double narrowed(double value, Narrowing narrowing);

}  // namespace simgpu::blas
