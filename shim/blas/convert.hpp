#pragma once

#include "blas/request.hpp"

namespace gpushim::blas {

// Copies panels of A and B into a form that the library multiplies, and finishes d from their
// unrounded sums. `step` chooses the types. With `copy_all`, operands that would do are copied too.
Outcome convert(const Request& request, Step step, bool copy_all);

}  // namespace gpushim::blas
