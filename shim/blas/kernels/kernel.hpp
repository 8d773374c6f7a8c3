#pragma once

#include <compare>

#include "blas/gemm.hpp"

// The project's own kernels. Each is written as PTX for sm_50 when it is first needed.
namespace gpushim::blas {

// What a kernel's code depends on. Sizes, steps, transposes and scalars are its parameter's.
struct Kernel {
  enum class Kind {
    kMultiply,  // a whole Gemm
    kFinish,    // a Gemm whose `a` holds the finished sums, m by n
    kCopy,      // a Copy, from type `a` to type `d`
  };

  Kind kind = Kind::kMultiply;
  int tile = 0;  // a block covers this many rows and columns
  Type a = Type::kF32;
  Type b = Type::kF32;
  Type c = Type::kF32;
  Type d = Type::kF32;
  Type sum = Type::kF32;
  Type scalars = Type::kF32;
  Type bias = Type::kF32;
  bool scales_or_bias = false;
  Activation activation = Activation::kNone;

  friend auto operator<=>(const Kernel&, const Kernel&) = default;

  const char* name() const;
  int threads() const;
};

// Converts a matrix, and fills the rest of a larger column-major one with zeros.
struct Copy {
  Matrix from, to;
  std::int64_t rows, columns;
  std::int64_t padded_rows, padded_columns;
};

Kernel multiply_kernel(const Gemm& gemm);
Kernel finish_kernel(const Gemm& gemm);
Kernel copy_kernel(Type from, Type to);

}  // namespace gpushim::blas
