#pragma once

#include <cstdlib>
#include <string>

namespace gpushim {

// Empty if it is not set, and in a set-uid program.
inline std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace gpushim
