// It reaches the driver as the real runtime does, so a launch through it crosses the shim twice.
#include <dlfcn.h>

#include "idle.hpp"

namespace {

LaunchKernel find_launch() {
  void* found = nullptr;
  void* look_up = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  reinterpret_cast<decltype(&cuGetProcAddress_v2)>(look_up)("cuLaunchKernel", &found, 4000, 0,
                                                            nullptr);
  return reinterpret_cast<LaunchKernel>(found);
}

const LaunchKernel launch = find_launch();

}  // namespace

int cudaLaunchKernel(void* kernel, Dim3 grid, Dim3 block, void** arguments, std::size_t shared,
                     void* stream) {
  return launch(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                static_cast<unsigned>(shared), stream, arguments, nullptr);
}

int __cudaLaunchKernel(void* kernel, Dim3 grid, Dim3 block, void** arguments, std::size_t shared,
                       void* stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

unsigned __cudaPushCallConfiguration(Dim3, Dim3, std::size_t, void*) { return 0; }
int __cudaPopCallConfiguration(Dim3*, Dim3*, std::size_t*, void*) { return 0; }
