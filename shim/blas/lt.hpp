#pragma once

#include "api/call.hpp"

// Calls of cuBLASLt. Each returns the status for the program.
namespace gpushim::blas {

// Empty if cublasLtMatmul is still to be called.
std::optional<int> before_matmul(const api::Call& call);
int after_refused_matmul(const api::Call& call, int status);

// Makes the call too, since a heuristic may find nothing and still succeed.
std::uint64_t get_heuristic(api::Call& call);
// cublasLtMatmulAlgoCheck, which does not know the algorithm that stands for the fallbacks.
std::uint64_t check_algorithm(api::Call& call);

}  // namespace gpushim::blas
