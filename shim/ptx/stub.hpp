#pragma once

#include <span>
#include <vector>

#include "ptx/module.hpp"

namespace gpushim::ptx {

// Whether a kernel looks like the placeholder that `#if __CUDA_ARCH__` leaves: it has parameters,
// stores nothing outside its stack, and either has no branch or prints (or traps) on every path.
bool is_stub(const Module& module, SymbolId kernel);

// Those of `kernels` that are stubs. A function that many of them call is looked at once.
std::vector<SymbolId> stubs_among(const Module& module, std::span<const SymbolId> kernels);

}  // namespace gpushim::ptx
