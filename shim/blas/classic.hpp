#pragma once

#include "blas/entries.hpp"
#include "blas/request.hpp"
#include "blas/shapes.hpp"

// A call of one of cuBLAS's GEMM functions.
namespace gpushim::blas {

Shape shape_of(const api::Call& call, const Arguments& arguments);
ParsedCall read_gemm(const api::Call& call, const Entry& entry, const Arguments& arguments);

// After cublasSetMathMode was refused: gives cuBLAS 10 its default in place of a later mode.
int bridge_math_mode(const api::Call& call, int status);

}  // namespace gpushim::blas
