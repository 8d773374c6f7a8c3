// libcublas's products with vectors, which are GEMMs of one column or one element.

#include <algorithm>

#include "simgpu/blas/handle.hpp"
#include "simgpu/blas/library.hpp"
#include "simgpu/blas/product.hpp"

namespace simgpu::blas {
namespace {

Matrix column_of(Type type, const void* data, Index length, Index step) {
  if (step < 0 && length > 1) unsimulated("A vector with a negative step");
  return {type, data, step};
}

void multiply_vector(Handle* handle, Type type, Operation operation, Index rows, Index columns,
                     const void* alpha, const void* a, Index lda, const void* x, Index x_step,
                     const void* beta, void* y, Index y_step) {
  const bool on_device = live(handle).pointer_mode == 1;
  demand(operation >= kPlain && operation <= kConjugated && rows >= 0 && columns >= 0);
  demand(lda >= std::max<Index>(1, rows) && x_step != 0 && y_step != 0);
  demand(alpha != nullptr && beta != nullptr);
  if (rows == 0 || columns == 0) return;
  const bool plain = operation == kPlain;
  Product product{.m = plain ? rows : columns, .n = 1, .k = plain ? columns : rows};
  product.a = transposed({type, a, 1, lda}, !plain);
  product.b = column_of(type, x, product.k, x_step);
  product.c = product.d = column_of(type, y, product.m, y_step);
  product.compute = {type};
  product.alpha = scalar_at(alpha, type, on_device);
  product.beta = scalar_at(beta, type, on_device);
  note(product);
  submit(product, handle->stream);
}

void dot_product(Handle* handle, Type type, Type sum, Index length, const void* x, Index x_step,
                 const void* y, Index y_step, void* result) {
  Product product{.m = 1, .n = 1, .k = std::max<Index>(length, 0)};
  product.result_on_host = live(handle).pointer_mode == 0;
  demand(result != nullptr);
  product.a = transposed(column_of(type, x, length, x_step));
  product.b = column_of(type, y, length, y_step);
  product.c = product.d = {type, result};
  product.compute = {sum};
  product.beta = {0};
  note(product);
  submit(product, handle->stream);
}

}  // namespace

// clang-format off
#define VECTOR_PRODUCTS(letter, type)                                                             \
  Status cublas##letter##gemv_v2(Handle* handle, Operation operation, int m, int n,               \
                                 const void* alpha, const void* a, int lda, const void* x,        \
                                 int x_step, const void* beta, void* y, int y_step) {             \
    return call(__func__, [&] {                                                                   \
      multiply_vector(handle, type, operation, m, n, alpha, a, lda, x, x_step, beta, y, y_step);  \
    });                                                                                           \
  }                                                                                               \
  Status cublas##letter##dot_v2(Handle* handle, int n, const void* x, int x_step, const void* y,  \
                                int y_step, void* result) {                                       \
    return call(__func__, [&] { dot_product(handle, type, type, n, x, x_step, y, y_step, result); }); \
  }

extern "C" {
VECTOR_PRODUCTS(S, kF32)
VECTOR_PRODUCTS(D, kF64)
// clang-format on

Status cublasDotEx(Handle* handle, int n, const void* x, Type x_type, int x_step, const void* y,
                   Type y_type, int y_step, void* result, Type result_type, Type sum) {
  return call(__func__, [&] {
    if (sum == kComplexF32 || sum == kComplexF64) unsimulated("A product of complex vectors");
    const bool single = x_type == kF32 || x_type == kF16 || (x_type == kBf16 && major() >= 11);
    demand(x_type == y_type && x_type == result_type, kNotSupported);
    demand(sum == kF32 ? single : sum == kF64 && x_type == kF64, kNotSupported);
    dot_product(handle, x_type, sum, n, x, x_step, y, y_step, result);
  });
}

}  // extern "C"

}  // namespace simgpu::blas
