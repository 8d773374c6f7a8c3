#include "base/release.hpp"

// Lets a program, or a launcher's check, see that the preload has taken effect.
extern "C" [[gnu::visibility("default")]] const char* gpushim_version() {
  return gpushim::release();
}
