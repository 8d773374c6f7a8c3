#pragma once

#include <cuda.h>

namespace simgpu::blas {

enum MathMode : int {
  kDefaultMath = 0,
  kTensorOpMath = 1,
  kPedanticMath = 2,
  kTf32Math = 3,
  kEmulatedSingleMath = 4,
  kEmulatedDoubleMath = 8,
  kFullPrecisionReduction = 16,  // a flag beside the others
};

// What a cublasHandle_t points to.
struct Handle {
  int sm = 0;
  CUdeviceptr workspace = 0;
  CUstream stream = nullptr;
  int pointer_mode = 0;  // 1 for scalars on the device
  int math_mode = kDefaultMath;
  int atomics_mode = 0;
};

// Fails for a handle that this library did not create, or has destroyed.
Handle& live(Handle* handle);

}  // namespace simgpu::blas
