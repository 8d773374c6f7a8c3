#pragma once

#include <unordered_map>

#include "ptx/divergence/program.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx::divergence {

// As `dependents` gives them.
using SymbolsLeadingTo = std::unordered_map<SymbolId, SymbolId>;

// Whether the driver or the device runtime supplies it. Lanes neither meet nor wait in those.
bool is_system_call(std::string_view name);

// A kernel or a device function, with all that it calls. `meeting` are those that may lead to a
// warp-level instruction or a barrier. An indirect call may go to any of `pointed`.
Program read_program(const Module& module, SymbolId root, const SymbolsLeadingTo& meeting,
                     const std::vector<SymbolId>& pointed, Budget& budget);

}  // namespace gpushim::ptx::divergence
