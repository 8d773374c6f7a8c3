#pragma once

#include <string>

#include "ptx/lower/emitter.hpp"
#include "ptx/module.hpp"

// __grid_constant__ takes a parameter's generic address, which GPUs before sm_70 do not have. The
// parameters are read-only, so each thread can point into a copy on its stack instead.
namespace gpushim::ptx {

// The rule for cvta.param.
void address_in_parameter_copy(const Instruction& in, Emitter& out);

// What must then stand at the start of the kernel.
Result<std::string> parameter_copy(const Symbol& kernel);

}  // namespace gpushim::ptx
