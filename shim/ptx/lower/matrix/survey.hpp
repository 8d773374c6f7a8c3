#pragma once

#include <span>

#include "ptx/lower/dialect.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx::matrix {

// Sets `dialect.most_products` from the functions among `symbols`, for targets before sm_80.
void survey(const Module& module, std::span<const SymbolId> symbols, Dialect& dialect);

}  // namespace gpushim::ptx::matrix
