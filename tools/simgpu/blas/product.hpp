#pragma once

#include <cuda.h>

#include "simgpu/blas/types.hpp"

// The one computation behind every GEMM and matmul.
namespace simgpu::blas {

// Steps count elements.
struct Matrix {
  Type type = kF32;
  const void* data = nullptr;
  Index row_step = 1;
  Index column_step = 0;
  Index batch_step = 0;
  bool indirect = false;  // `data` is a device array with a pointer for each batch
};

inline Matrix transposed(Matrix matrix, bool wanted = true) {
  if (!wanted) return matrix;
  return {matrix.type,     matrix.data,       matrix.column_step,
          matrix.row_step, matrix.batch_step, matrix.indirect};
}

// A number known now, or else a scalar or vector that is read from the device when the work runs.
struct Factor {
  double value = 1;
  Type type = kF32;
  const void* data = nullptr;
  Index step = 0;
  Index batch_step = 0;

  bool is_zero() const { return data == nullptr && value == 0; }
};

// alpha or beta, as the pointer mode says.
Factor scalar_at(const void* pointer, Type type, bool on_device);

enum class Activation { kNone, kRelu, kGelu };

// d = scale_d * activation(alpha * scale_a * scale_b * a b + beta * scale_c * c + bias)
struct Product {
  Index m = 0, n = 0, k = 0;
  Index batches = 1;
  Matrix a, b, c, d;
  Compute compute{kF32};
  Factor alpha, beta;
  Factor scale_a, scale_b, scale_c, scale_d;
  Factor bias{0};
  Activation activation = Activation::kNone;
  float* amax = nullptr;
  bool result_on_host = false;
  // What the pointers in A's and B's arrays must be multiples of. Only the GPU can see them.
  Index input_alignment = 1;
};

// Puts the sizes and types in the log.
void note(const Product& product);
// Memory that would make a GPU fault is reported, and fails the call.
void submit(const Product& product, CUstream stream);

}  // namespace simgpu::blas
