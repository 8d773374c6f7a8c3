#pragma once

namespace gpushim::hook {

// What the assembly of dlopen and dlsym is told: the result, or the function to jump to for it.
struct Answer {
  void* result = nullptr;
  const void* jump_to = nullptr;
};

}  // namespace gpushim::hook
