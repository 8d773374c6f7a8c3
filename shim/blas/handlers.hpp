#pragma once

#include <optional>

#include "api/call.hpp"

namespace gpushim::blas {

// When a function's handler must run. At other times its wrapper only checks the status.
enum class Trigger {
  kRefusedSizes,  // its m, n and k are marked in the filter
  kPlaceholder,   // its algorithm is the one that stands for the fallbacks
  kAlways,
};

struct Handling {
  Trigger trigger;
  api::Handler handler;
};

// Empty for a function that has no fallback.
std::optional<Handling> find_handler(api::Function function);

// driver::checked, but a refused GEMM goes to its fallback. Returns the status for the program.
int checked(const api::Call& call, int status) noexcept;

}  // namespace gpushim::blas
