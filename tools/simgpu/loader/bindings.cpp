// Replaces single functions of the libraries that a program keeps. Their entries in the loaded
// symbol table are changed, since la_symbind64 misses code built with -fno-plt, as conda's is.

#include <link.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

#include "simgpu/loader/nvjitlink.hpp"
#include "simgpu/loader/nvrtc.hpp"
#include "simgpu/machine/status.hpp"
#include "simgpu/machine/unsimulated.hpp"

namespace simgpu {
namespace {

// These libraries have a runtime inside, which cannot start on simgpu. All their work on a GPU
// begins with one of these functions, and their versions, descriptors and texts need no GPU.
struct Unsimulated {
  std::string_view file;
  std::string_view function;
  int (*refuse)();
};

int refuse(const char* library, int not_supported) {
  say_not_simulated(library);
  return not_supported;
}

int refuse_cufft() { return refuse("cuFFT", 16); }
int refuse_cusolver() { return refuse("cuSOLVER", 9); }

constexpr Unsimulated kUnsimulated[] = {
    {"libcudnn.so.9", "cudnnCreate", [] { return refuse("cuDNN", 3000); }},
    {"libcufft.", "cufftCreate", refuse_cufft},
    {"libcufft.", "cufftPlan1d", refuse_cufft},
    {"libcufft.", "cufftPlan2d", refuse_cufft},
    {"libcufft.", "cufftPlan3d", refuse_cufft},
    {"libcufft.", "cufftPlanMany", refuse_cufft},
    {"libcusolver.", "cusolverDnCreate", refuse_cusolver},
    {"libcusolver.", "cusolverSpCreate", refuse_cusolver},
    {"libcusparse.", "cusparseCreate", [] { return refuse("cuSPARSE", 10); }},
    // It has no status for this but "architecture mismatch".
    {"libcurand.", "curandCreateGenerator", [] { return refuse("cuRAND", 204); }},
};

// Null for a function that stays.
void* replacement_for(link_map& library, std::string_view file, std::string_view function,
                      std::uintptr_t address) {
  if (file.starts_with("libnvrtc.") && function == "nvrtcGetCUBINSize") {
    return reinterpret_cast<void*>(keeping_sources(&library, reinterpret_cast<GetSize>(address)));
  }
  if (file.starts_with("libnvJitLink.")) {
    return watching_links(&library, function, reinterpret_cast<void*>(address));
  }
  for (const Unsimulated& row : kUnsimulated) {
    if (function == row.function && file.starts_with(row.file)) {
      return reinterpret_cast<void*>(row.refuse);
    }
  }
  return nullptr;
}

std::vector<Elf64_Shdr> sections_of(const char* path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header).seekg(header.e_shoff);
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  file.read(reinterpret_cast<char*>(sections.data()), std::span(sections).size_bytes());
  return sections;
}

// This way of writing leaves the page's protection as it is.
void overwrite(const Elf64_Addr& place, Elf64_Addr value) {
  std::fstream memory("/proc/self/mem", std::ios::in | std::ios::out | std::ios::binary);
  memory.seekp(reinterpret_cast<std::streamoff>(&place));
  if (memory.write(reinterpret_cast<const char*>(&value), sizeof value).flush()) return;
  warn("cannot write /proc/self/mem, so a function of NVIDIA's was not replaced.");
}

void replace_functions(link_map& library, std::string_view file) {
  const std::vector<Elf64_Shdr> sections = sections_of(library.l_name);
  const auto table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
  if (table == sections.end()) return;
  const auto* names = reinterpret_cast<char*>(library.l_addr + sections[table->sh_link].sh_addr);
  const auto* symbols = reinterpret_cast<Elf64_Sym*>(library.l_addr + table->sh_addr);
  for (const Elf64_Sym& symbol : std::span(symbols, table->sh_size / sizeof *symbols)) {
    if (symbol.st_shndx == SHN_UNDEF) continue;
    void* const other =
        replacement_for(library, file, names + symbol.st_name, library.l_addr + symbol.st_value);
    if (other == nullptr) continue;
    overwrite(symbol.st_value, reinterpret_cast<Elf64_Addr>(other) - library.l_addr);
  }
}

}  // namespace
}  // namespace simgpu

extern "C" unsigned la_objopen(link_map* library, Lmid_t /*space*/, uintptr_t* /*cookie*/) {
  const std::string file = std::filesystem::path(library->l_name).filename();
  if (file.starts_with("libnvrtc.") || file.starts_with("libnvJitLink.") ||
      file.starts_with("libcu")) {
    simgpu::replace_functions(*library, file);
  }
  return 0;
}
