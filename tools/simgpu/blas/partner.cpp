// With --libraries, a wheel opens its own libcublasLt and then its own libcublas, each by its path.
// Between the two, a process would seem to be about to mix the wheel's release with simgpu's.
#include <dlfcn.h>

#include <string>

#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

[[gnu::constructor]] void load_cublas_too() {
  Dl_info self{};
  if (!replaces_libraries() || dladdr(reinterpret_cast<void*>(load_cublas_too), &self) == 0) return;
  std::string path = self.dli_fname;
  dlopen(path.erase(path.rfind("Lt.so"), 2).c_str(), RTLD_LAZY);
}

}  // namespace
}  // namespace simgpu
