// Replaces single functions of the libraries that a program keeps as they are.

#include <link.h>

#include <filesystem>

#include "simgpu/loader/nvrtc.hpp"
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

std::string file_of(const link_map& library) {
  return std::filesystem::path(library.l_name).filename();
}

}  // namespace
}  // namespace simgpu

extern "C" {

unsigned la_objopen(link_map* library, Lmid_t /*space*/, uintptr_t* /*cookie*/) {
  const std::string file = simgpu::file_of(*library);
  const bool watched = file.starts_with("libnvrtc.") || file.starts_with("libcu");
  return LA_FLG_BINDFROM | (watched ? LA_FLG_BINDTO : 0);
}

// A library's cookie is the address of its link_map.
uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, uintptr_t* /*user*/, uintptr_t* owner,
                       unsigned* /*flags*/, const char* name) {
  auto* const library = reinterpret_cast<link_map*>(*owner);
  const std::string_view function = name;
  if (function == "nvrtcGetCUBINSize" && simgpu::file_of(*library).starts_with("libnvrtc.")) {
    const auto real = reinterpret_cast<simgpu::GetSize>(symbol->st_value);
    return reinterpret_cast<uintptr_t>(simgpu::keeping_sources(library, real));
  }
  for (const auto& row : simgpu::kUnsimulated) {
    if (function == row.function && simgpu::file_of(*library).starts_with(row.file)) {
      return reinterpret_cast<uintptr_t>(row.refuse);
    }
  }
  return symbol->st_value;
}

}  // extern "C"
