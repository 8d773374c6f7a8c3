#pragma once

#include "blas/checks.hpp"
#include "blas/library.hpp"

// cuBLASLt's descriptors, read back from the library that made them.
namespace gpushim::blas {

// The values of cublasLtMatrixLayoutAttribute_t and cublasLtMatmulDescAttributes_t.
enum class LayoutAttribute {
  kType,
  kOrder,
  kRows,
  kColumns,
  kLd,
  kBatches,
  kStride,
  kPlaneOffset,
  kBatchMode,
};

enum class MatmulAttribute {
  kCompute,
  kScaleType,
  kPointerMode,
  kTransA,
  kTransB,
  kTransC,
  kFillMode,
  kEpilogue,
  kBias,
  kBiasStride = 10,
  kAlphaStride = 14,
  kScales = 17,  // of A, B, C and D, as are the modes
  kBiasType = 26,
  kScaleModes = 31,
  kBatchInvariance = 41,
};

struct Layout {
  Type type = Type::kF32;
  std::int32_t order = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t ld = 0;
  std::int32_t batches = 1;
  std::int64_t stride = 0;
  std::int64_t plane_offset = 0;
  std::int32_t batch_mode = 0;
  int foreign_attribute = 0;  // as in Operation
};

struct Operation {
  std::int32_t compute = 0;
  Type scale_type = Type::kF32;
  std::int32_t pointer_mode = 0;
  std::int32_t transa = 0;
  std::int32_t transb = 0;
  std::int32_t transc = 0;
  std::int32_t fill_mode = 2;  // full
  std::int32_t epilogue = 1;   // none
  std::uint64_t bias = 0;
  std::int64_t bias_stride = 0;
  std::int32_t bias_type = -1;
  std::int64_t alpha_stride = 0;
  std::array<std::uint64_t, 4> scales{};
  std::array<std::int32_t, 4> scale_modes{};
  std::int32_t batch_invariance = kInvarianceUnset;
  int foreign_attribute = 0;  // one that is set, and that the fields above leave out
};

struct Descriptors {
  Operation operation;
  Layout a, b, c, d;
};

// What a cublasLtMatmulPreference_t asks of an algorithm, beyond alignment and workspace.
struct Preference {
  std::uint32_t reduction_schemes = ~0U;  // 0 forbids splitting k
  bool names_implementations = false;     // such as tensor cores alone
};

struct DescriptorHandles {
  const void *operation, *a, *b, *c, *d;
};

// Allocates nothing unless it fails.
Result<Descriptors, Rejection> read_descriptors(const Library& library,
                                                const DescriptorHandles& handles);

Preference read_preference(const Library& library, const void* handle);

}  // namespace gpushim::blas
