// Each program and library calls __gmon_start__, if that exists, once it is relocated and before
// its constructors. That is the one moment at which a weak import can be mended before anything
// reads it.
#include <link.h>

#include "api/functions.hpp"
#include "hook/rebind.hpp"
#include "real/symbols.hpp"

// Unless the caller has such an import this calls nothing in libc, which a sanitizer may not have
// set up yet. The loader's lock is held, or the program has not started.
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  const void* caller = __builtin_return_address(0);
  const link_map* own = nullptr;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_addr <= reinterpret_cast<std::uintptr_t>(caller) &&
        (own == nullptr || map->l_addr > own->l_addr))
      own = map;
  }
  const auto is_exported = [](const char* name) {
    return gpushim::api::find_function(name).has_value();
  };
  if (own != nullptr && gpushim::real::Symbols(own->l_addr, own->l_ld).has_weak_import(is_exported))
    gpushim::hook::clear_weak_imports(caller);
}
