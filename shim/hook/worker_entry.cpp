// What the library does when it is started as a program, to run NVRTC or nvdisasm.
#include <link.h>

#include <span>

#include "pack/nvrtc_worker.hpp"
#include "toolchain/standby.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for the file's first byte.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

// The loader leaves a program's constructors to its start-up code, which a library lacks.
extern "C" [[noreturn]] void gpushim_start_worker() {
  using Constructor = void (*)();
  const Constructor* first = nullptr;
  std::size_t count = 0;
  for (const Elf64_Dyn* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_INIT_ARRAYSZ) count = entry->d_un.d_val / sizeof *first;
    if (entry->d_tag == DT_INIT_ARRAY)
      first = reinterpret_cast<const Constructor*>(__ehdr_start + entry->d_un.d_ptr);
  }
  for (const Constructor constructor : std::span(first, count)) constructor();
  if (gpushim::toolchain::is_standby_helper()) gpushim::toolchain::serve_standby();
  gpushim::pack::serve_nvrtc();
}
