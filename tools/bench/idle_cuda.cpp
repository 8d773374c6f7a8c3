#include <cstring>

#include "idle.hpp"

int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**) {
  return 0;
}

int cuGetProcAddress(const char* name, void** result, int, std::uint64_t) {
  *result =
      std::strcmp(name, "cuLaunchKernel") == 0 ? reinterpret_cast<void*>(cuLaunchKernel) : nullptr;
  return 0;
}

int cuGetProcAddress_v2(const char* name, void** result, int version, std::uint64_t flags, void*) {
  return cuGetProcAddress(name, result, version, flags);
}
