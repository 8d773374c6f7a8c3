// Another preloaded library that wraps a CUDA function, as GPU-sharing layers do.
#include <cuda.h>
#include <dlfcn.h>

CUresult cuMemFree(CUdeviceptr address) {
  return reinterpret_cast<decltype(&cuMemFree)>(dlsym(RTLD_NEXT, "cuMemFree_v2"))(address);
}
