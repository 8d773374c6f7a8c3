// A preloaded malloc that fails on request, for the shim alone.
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

extern "C" void* __libc_malloc(std::size_t size);

namespace {

std::uintptr_t shim_start = 0;
std::uintptr_t shim_end = 0;
std::atomic<long> allocations{0};
std::atomic<long> failing_from{0};
std::atomic<long> failing_every{0};

[[gnu::constructor]] void find_shim() {
  Dl_info info{};
  link_map* map = nullptr;
  if (dladdr1(dlsym(RTLD_DEFAULT, "gpushim_version"), &info, reinterpret_cast<void**>(&map),
              RTLD_DL_LINKMAP) == 0)
    return;
  shim_start = map->l_addr;
  shim_end = reinterpret_cast<std::uintptr_t>(map->l_ld);  // the dynamic section follows the code
}

}  // namespace

// The shim's allocation number `first` from now fails, and each `every`th after it; with 0, none.
// Gives how many it has made since the last call.
extern "C" long fail_allocations(long first, long every) {
  failing_from = first;
  failing_every = every;
  return allocations.exchange(0);
}

extern "C" void* malloc(std::size_t size) noexcept {
  const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  if (caller < shim_start || caller >= shim_end) return __libc_malloc(size);
  const long late = allocations++ - failing_from;
  const long every = failing_every;
  if (every == 0 || late < 0 || late % every != 0) return __libc_malloc(size);
  errno = ENOMEM;
  return nullptr;
}
