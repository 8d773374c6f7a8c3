#include "pack/host.hpp"

#include <dlfcn.h>
#include <gpushim/host.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "image/symbols.hpp"
#include "real/loader.hpp"

namespace gpushim::pack {

Result<std::uint32_t> host_flags(const Entry& entry) {
  const auto fault = [&](std::string_view why) { return make_error("{}: {}", entry.path, why); };
  const auto file = map_file(entry.path);
  if (!file) return file.error();
  const auto elf = image::read_elf(file->bytes);
  const auto symbols =
      elf ? image::read_symbols(file->bytes, *elf, image::SymbolTable::kDynamic) : elf.error();
  if (!symbols)
    return fault(fmt::format("it is not a shared library: {}", symbols.error().message));
  bool defined = false;
  std::optional<gpushim_host_declaration> declared;
  for (const auto& [name, symbol, home] : *symbols) {
    if (home == nullptr) continue;
    defined = defined || name == entry.symbol;
    if (name == entry.symbol + "_gpushim")
      declared = home->content.read<gpushim_host_declaration>(symbol.st_value - home->address);
  }
  if (!defined) return fault(fmt::format("it exports no {}", entry.symbol));
  if (!declared)
    return fault(fmt::format("{} is not defined with GPUSHIM_HOST_FUNCTION", entry.symbol));
  if (declared->version > GPUSHIM_HOST_VERSION) {
    return fault(fmt::format("{} needs version {} of the host interface, and this gpushim has {}",
                             entry.symbol, declared->version, GPUSHIM_HOST_VERSION));
  }
  return declared->flags;
}

Result<void*> load_symbol(const std::string& library, const std::string& symbol) {
  void* handle =
      real::glibc_loader().dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* address = handle != nullptr ? real::glibc_loader().dlsym(handle, symbol.c_str()) : nullptr;
  if (address != nullptr) return address;
  const char* words = dlerror();
  return make_error("cannot load {}: {}", library, words != nullptr ? words : symbol);
}

}  // namespace gpushim::pack
