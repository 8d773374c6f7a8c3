// A program that gcc built with AddressSanitizer stops unless that runtime is the first library,
// which it cannot be under a preload. The check guards malloc, and the shim defines none.
#include <link.h>

#include <array>

#include "real/symbols.hpp"

// The runtime asks this before libc's string functions can run.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  static constinit std::array<char, 4096> options{"verify_asan_link_order=0:"};
  char* end = options.data() + sizeof "verify_asan_link_order=0";
  // The options of the definition that this one hides still hold.
  const link_map* map = _r_debug.r_map;
  while (map->l_ld != _DYNAMIC) map = map->l_next;
  for (map = map->l_next; map != nullptr; map = map->l_next) {
    void* next = gpushim::real::Symbols(map->l_addr, map->l_ld).find("__asan_default_options");
    if (next == nullptr) continue;
    const char* text = reinterpret_cast<const char* (*)()>(next)();
    while (text != nullptr && *text != 0 && end < &options.back()) *end++ = *text++;
    break;
  }
  return options.data();
}
