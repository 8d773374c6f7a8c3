#pragma once

#include "plan/methods/translator.hpp"
#include "plan/plan.hpp"

// A copy of a repaired kernel that has in global memory what does not fit in shared memory.
// ptx/spill makes it. It is made beside a repair, and so is not in the table of methods.
namespace gpushim::plan {

// `plan` is the one by which the kernel was repaired. An error says why there can be no copy.
Result<Translation> spill_kernel(const Plan& plan, Translator& translator,
                                 const std::string& kernel, ptx::SpillRoom room);

}  // namespace gpushim::plan
