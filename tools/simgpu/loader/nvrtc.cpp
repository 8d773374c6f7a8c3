#include "simgpu/loader/nvrtc.hpp"

#include <dlfcn.h>

#include <string>

#include "simgpu/images/cache.hpp"

namespace simgpu {
namespace {

// NVRTC 12 and 13 may both be loaded.
constexpr int kMostCompilers = 2;
struct Compiler {
  link_map* library = nullptr;
  GetSize cubin_size = nullptr;
} compilers[kMostCompilers];

std::string output_of(const Compiler& compiler, void* program, GetSize get_size, const char* name) {
  const auto get = reinterpret_cast<int (*)(void*, char*)>(dlsym(compiler.library, name));
  std::size_t size = 0;
  if (get == nullptr || get_size == nullptr || get_size(program, &size) != 0) return "";
  std::string bytes(size, '\0');
  return size != 0 && get(program, bytes.data()) == 0 ? bytes : "";
}

// Every program that takes the cubin asks for its size.
template <int slot>
int get_cubin_size(void* program, std::size_t* size) {
  const Compiler& compiler = compilers[slot];
  const auto ptx_size = reinterpret_cast<GetSize>(dlsym(compiler.library, "nvrtcGetPTXSize"));
  const std::string cubin = output_of(compiler, program, compiler.cubin_size, "nvrtcGetCUBIN");
  const std::string ptx = output_of(compiler, program, ptx_size, "nvrtcGetPTX");
  if (!cubin.empty() && !ptx.empty()) store_sources(cubin, {ptx.substr(0, ptx.find('\0'))});
  return compiler.cubin_size(program, size);
}

}  // namespace

GetSize keeping_sources(link_map* nvrtc, GetSize real) {
  const bool first = compilers[0].library == nullptr || compilers[0].library == nvrtc;
  compilers[first ? 0 : 1] = {nvrtc, real};
  return first ? get_cubin_size<0> : get_cubin_size<1>;
}

}  // namespace simgpu
