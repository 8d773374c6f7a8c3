// A driver that does nothing, with an sm_80 and an sm_86. It refuses every fat binary and all PTX
// for sm_90. A kernel's handle depends on its name alone, so handles come up again as real ones do.
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

namespace {

using Handle = std::uintptr_t;

constexpr int kNoBinary = 209;
constexpr Handle kContext = 8;

int give(auto* out, auto value) {
  *out = value;
  return 0;
}

int give_new(Handle* out) {
  static Handle last = kContext;
  return give(out, last += 8);
}

}  // namespace

extern "C" {

// Arguments that make no difference are left off.
int cuDriverGetVersion(int* out) { return give(out, 13000); }
int cuDeviceGetCount(int* out) { return give(out, 2); }
int cuDeviceGetAttribute(int* out, int attribute, int device) {
  constexpr int kMajor = 75;
  return give(out, attribute == kMajor ? 8 : 6 * device);
}
int cuCtxGetCurrent(Handle* out) { return give(out, kContext); }
int cuCtxDestroy_v2() { return 0; }
int cuStreamGetCtx(Handle, Handle* out) { return give(out, kContext); }
int cuStreamIsCapturing(Handle, int* out) { return give(out, 0); }
int cuStreamSynchronize() { return 0; }

int cuModuleLoadDataEx(Handle* out, const char* image) {
  return image[0] != '.' || std::strstr(image, ".target sm_90") != nullptr ? kNoBinary
                                                                           : give_new(out);
}
int cuModuleLoadData(Handle* out, const char* image) { return cuModuleLoadDataEx(out, image); }
int cuModuleGetFunction(Handle* out, Handle, const char* name) {
  return give(out, std::hash<std::string_view>()(name));
}
int cuLibraryLoadData(Handle* out) { return give_new(out); }
int cuLibraryGetModule(Handle* out) { return give_new(out); }
int cuLibraryGetKernel(Handle* out, Handle, const char* name) {
  return give(out, ~std::hash<std::string_view>()(name));
}

int cuLaunchKernel() { return 0; }
int cuLaunchKernelEx() { return 0; }
// The same past the shim, which does not know this name.
int idle_launch() { return 0; }
}
