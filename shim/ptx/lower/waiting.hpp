#pragma once

#include <cstdint>
#include <optional>

#include "ptx/lower.hpp"
#include "ptx/lower/dialect.hpp"
#include "ptx/module.hpp"

namespace gpushim::ptx {

// Before sm_70 a warp runs one side of a branch at a time, so a thread that waits for another of
// its warp waits for ever. Finds such a wait in a function's own body: a lock loop, or a blocking
// wait on an mbarrier. The text that it goes over is taken from `allowance`, and a function that
// needs more is refused.
std::optional<Refusal> find_deadlock(const Symbol& function, const Dialect& dialect,
                                     std::int64_t& allowance);

}  // namespace gpushim::ptx
