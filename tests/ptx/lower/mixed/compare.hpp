#pragma once

#include "generator.hpp"
#include "ptx/lower.hpp"

namespace gpushim::mixed {

// Three targets: one before Volta if the kernel can run there, one before Ampere, and a later one.
std::vector<ptx::Target> targets_for(const Kernel& kernel, std::uint64_t seed);

// How the kernel fails in the interpreter, or differs once it is lowered. Nothing if all is well.
// Before sm_70 it may be refused for what its lanes might do, since that check errs on the safe
// side.
std::string difference(const Kernel& kernel, const std::vector<ptx::Target>& targets);

// Without the statements that the difference does not need.
Kernel shrink(Kernel kernel, const std::vector<ptx::Target>& targets);

}  // namespace gpushim::mixed
