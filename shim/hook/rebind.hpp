#pragma once

namespace gpushim::hook {

// An exported function tells its callers apart by the return address, which a tail call hides. So
// in a process with two copies of one CUDA library, this points each object's imports straight at
// the wrapper of its own copy. In any other process it changes nothing.
void rebind_if_libraries_are_doubled() noexcept;

}  // namespace gpushim::hook
