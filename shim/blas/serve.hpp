#pragma once

#include "api/call.hpp"
#include "blas/request.hpp"
#include "blas/shapes.hpp"

// Which step serves a call, if any. Both return the status for the program.
namespace gpushim::blas {

int serve_refused(const api::Call& call, int status, const ParsedCall& parsed, const Shape& shape);

// Before the library is asked: by the step that is remembered, or if `must`, by any that is
// allowed. Empty if the call is still to be made.
std::optional<int> serve_unasked(const api::Call& call, const ParsedCall& parsed,
                                 const Shape& shape, bool must);

}  // namespace gpushim::blas
