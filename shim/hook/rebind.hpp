#pragma once

#include "api/functions.hpp"

namespace gpushim::hook {

// An exported function tells its callers apart by the return address, which a tail call hides. So
// in a process with two copies of one CUDA library, this points each object's imports straight at
// the wrapper of its own copy. In any other process it changes nothing.
void rebind_if_libraries_are_doubled() noexcept;

// Points the caller's import of this function straight at the real one, as the loader would have.
void step_aside(const void* caller, api::Function function, const void* real);

}  // namespace gpushim::hook
