#pragma once

#include <span>

#include "ptx/lower/dialect.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx::matrix {

// Fills in the parts of `dialect` that depend on the matrix instructions of `symbols`.
void survey(const Module& module, std::span<const SymbolId> symbols, Dialect& dialect);

}  // namespace gpushim::ptx::matrix
