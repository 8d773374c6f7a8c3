#pragma once

#include <string>
#include <vector>

namespace gpushim::trace {

// This thread's return addresses outside the shim, innermost first.
std::vector<const void*> backtrace();

// "libfoo.so+0x1a2b (function)". addr2line takes the offset.
std::string frame_words(const void* address);

}  // namespace gpushim::trace
