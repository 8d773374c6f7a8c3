// Each program and library calls __gmon_start__, if that exists, once it is relocated and before
// its constructors. That is the one moment at which a weak import can be rebound before anything
// reads it.
#include <link.h>

#include "api/functions.hpp"
#include "base/own_stack.hpp"
#include "hook/rebind.hpp"
#include "real/symbols.hpp"

namespace {

bool probes_for_cuda(const char* name, bool is_weak) {
  return is_weak && gpushim::api::find_function(name).has_value();
}

bool makes_coroutines(const char* name, bool /*is_weak*/) {
  return gpushim::real::same_name(name, "makecontext");
}

}  // namespace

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
  if (own == nullptr) return;
  const gpushim::real::Symbols symbols(own->l_addr, own->l_ld);
  if (symbols.has_import(probes_for_cuda)) gpushim::hook::clear_weak_imports(caller);
  // Not for libraries, as OpenSSL's import would count in almost every Python process.
  if (own == _r_debug.r_map && symbols.has_import(makes_coroutines))
    gpushim::distrust_thread_stacks();
}
