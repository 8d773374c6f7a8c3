#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpushim::trace {

// This thread's return addresses outside the shim, innermost first.
std::vector<const void*> backtrace();

// "libfoo.so+0x1a2b (function)" for each. addr2line takes the offset.
std::vector<std::string> frame_words(std::span<const void* const> addresses);

}  // namespace gpushim::trace
