#pragma once

#include <cstdint>

#include "blas/types.hpp"

// One description for every form of GEMM. The kernels take it as their parameter, byte for byte.
namespace gpushim::blas {

// Where element (row, column) of each matrix in a batch lies. Steps are in bytes. A vector or a
// scalar is a matrix with steps of zero.
struct Matrix {
  std::uint64_t address = 0;  // 0 if every element is `constant`
  std::int64_t offset = 0;    // added last, after a pointer has been read from an array
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
  std::int64_t batch_step = 0;
  std::uint64_t constant = 0;  // in the type of the arithmetic that uses it
  Type type = Type::kF32;
  std::uint32_t indirect = 0;  // `address` is an array of pointers, in device memory

  // As cuBLAS takes a column-major matrix.
  std::uint64_t start() const { return address + offset; }
  std::int64_t ld() const { return column_step / size_of(type); }
  std::int64_t stride() const { return batch_step / size_of(type); }
  // As cuBLAS takes a scalar.
  std::uint64_t pointer() const {
    return address != 0 ? address : reinterpret_cast<std::uintptr_t>(&constant);
  }

  Matrix transposed() const;
  // The part that starts at this element.
  Matrix from(std::int64_t row, std::int64_t column, std::int64_t batch) const;
};

// Column-major, with `ld` and `stride` in elements.
Matrix dense(std::uint64_t address, Type type, std::int64_t ld, std::int64_t stride);
Matrix pointer_array(std::uint64_t address, Type type, std::int64_t ld);
Matrix constant(double value, Type arithmetic);

enum class Activation : std::int32_t { kNone, kRelu, kGelu };

// d = d_scale * activation(alpha * a_scale * b_scale * a b + beta * c_scale * c + bias)
struct Gemm {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batches = 1;
  Matrix a;                                                            // m by k
  Matrix b;                                                            // k by n
  Matrix c, d, alpha, beta, a_scale, b_scale, c_scale, d_scale, bias;  // m by n
  Type sum = Type::kF32;                                               // f64, f32 or i32
  Activation activation = Activation::kNone;

  bool empty() const { return m == 0 || n == 0 || batches == 0; }
  // The type in which everything after the sum is worked out.
  Type arithmetic() const { return arithmetic_for(alpha.type); }
  bool has_scales_or_bias() const;
  // Whether d is the sum itself.
  bool is_bare_product() const;

  Gemm transposed() const;
  // The problem of one block of d, cut off at d's edges.
  struct Block {
    std::int64_t rows, columns, batches;
  };
  Gemm part(Block start, Block size) const;
};

// With these scalars, and neither scales nor bias.
Gemm scaled_by(const Matrix& alpha, const Matrix& beta);

// Calls `visit` with each block's problem until it returns false. Returns whether none did.
template <typename Visit>
bool each_part(const Gemm& gemm, Gemm::Block size, Visit visit) {
  for (std::int64_t batch = 0; batch < gemm.batches; batch += size.batches) {
    for (std::int64_t column = 0; column < gemm.n; column += size.columns) {
      for (std::int64_t row = 0; row < gemm.m; row += size.rows) {
        if (!visit(gemm.part({row, column, batch}, size))) return false;
      }
    }
  }
  return true;
}

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t by) {
  return value / by + (value % by != 0 ? 1 : 0);
}

}  // namespace gpushim::blas
