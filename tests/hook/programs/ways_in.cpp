// Loads a PTX file and launches a kernel from it, reaching the driver in the way named first.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#undef cuGetProcAddress
extern "C" int cuGetProcAddress(const char*, void**, int, cuuint64_t);

namespace {

std::string way;
bool per_thread = false;

void* find(const char* base, const char* ending, void* linked) {
  const std::string name = std::string(base) + ending;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* found = linked;
  const int flags = per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
  if (way == "dlsym") found = dlsym(driver, name.c_str());
  if (way == "default") found = dlsym(RTLD_DEFAULT, name.c_str());
  if (way == "next") found = dlsym(RTLD_NEXT, name.c_str());
  if (way == "program") found = dlsym(dlopen(nullptr, RTLD_NOW), name.c_str());
  if (way == "cuGetProcAddress") cuGetProcAddress(base, &found, 11080, flags);
  if (way == "cuGetProcAddress_v2") {
    // As a runtime does: one look-up by dlsym, which then finds itself.
    auto* first = reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(driver, way.c_str()));
    decltype(first) second = nullptr;
    first("cuGetProcAddress", reinterpret_cast<void**>(&second), 12000, 0, nullptr);
    second(base, &found, 12000, flags, nullptr);
  }
  return found;
}

template <typename Function, typename... Arguments>
void call(const char* base, const char* ending, Function* linked, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(find(base, ending, reinterpret_cast<void*>(linked)));
  if (const int status = function(arguments...)) {
    std::printf("%s %d\n", base, status);
    std::exit(1);
  }
}

}  // namespace

extern "C" decltype(cuLaunchKernel) cuLaunchKernel_ptsz;

int main(int count, char** words) {
  way = words[1];
  per_thread = count > 3;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr out = 0;
  int value = 10;
  void* arguments[] = {&out, &value};
  call("cuInit", "", cuInit, 0);
  call("cuDevicePrimaryCtxRetain", "", cuDevicePrimaryCtxRetain, &context, 0);
  call("cuCtxSetCurrent", "", cuCtxSetCurrent, context);
  call("cuModuleLoad", "", cuModuleLoad, &module, words[2]);
  call("cuModuleGetFunction", "", cuModuleGetFunction, &function, module, "twice_plus_bias");
  call("cuMemAlloc", "_v2", cuMemAlloc, &out, sizeof value);
  call("cuLaunchKernel", per_thread ? "_ptsz" : "",
       per_thread ? cuLaunchKernel_ptsz : cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, nullptr,
       arguments, nullptr);
  call("cuMemcpyDtoH", "_v2", cuMemcpyDtoH, &value, out, sizeof value);
  std::printf("%d\n", value);
}
