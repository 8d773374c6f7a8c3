#pragma once

#include "blas/request.hpp"

namespace gpushim::blas {

// The method `cublas-kernel`.
Outcome run_own_kernel(const Request& request);

}  // namespace gpushim::blas
