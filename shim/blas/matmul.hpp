#pragma once

#include "blas/descriptors.hpp"

// What a call of cublasLtMatmul means.
namespace gpushim::blas {

struct MatmulData {
  std::uint64_t alpha = 0;
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  std::uint64_t beta = 0;
  std::uint64_t c = 0;
  std::uint64_t d = 0;
};

// All that the descriptors say, which is all that the heuristic is told.
Result<Gemm, Rejection> outline_matmul(const Descriptors& descriptors);
Result<Gemm, Rejection> describe_matmul(const Descriptors& descriptors, const MatmulData& data);

}  // namespace gpushim::blas
