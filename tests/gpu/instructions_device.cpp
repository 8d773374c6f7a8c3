#include "instructions_device.hpp"

#include <dlfcn.h>

#include <stdexcept>

#include "base/text.hpp"

// In two steps, so that a name has become its versioned symbol before it is quoted.
#define DRIVER(name) DRIVER_SYMBOL(name)
#define DRIVER_SYMBOL(symbol) reinterpret_cast<decltype(&(symbol))>(look_up(#symbol))
#define CHECKED(name, ...) check(#name, DRIVER(name)(__VA_ARGS__))

namespace gpushim::gpu {
namespace {

void* look_up(const char* symbol) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const found = library ? dlsym(library, symbol) : nullptr;
  if (!found) throw std::runtime_error(fmt::format("cannot find {} in a libcuda.so.1", symbol));
  return found;
}

void check(std::string_view call, CUresult status) {
  if (status == CUDA_SUCCESS) return;
  const char* name = nullptr;
  DRIVER(cuGetErrorName)(status, &name);
  throw std::runtime_error(fmt::format("{} gave {} {}", call, int{status}, name ? name : ""));
}

// What one launch holds.
struct Resources {
  CUmodule module = nullptr;
  CUdeviceptr input = 0, output = 0;

  ~Resources() {
    if (module) DRIVER(cuModuleUnload)(module);
    if (input) DRIVER(cuMemFree)(input);
    if (output) DRIVER(cuMemFree)(output);
  }
};

}  // namespace

Result<Device> open_device() try {
  CUdevice device = 0;
  CUcontext context = nullptr;
  int major = 0, minor = 0, release = 0;
  char name[256] = "";
  CHECKED(cuInit, 0);
  CHECKED(cuDriverGetVersion, &release);
  CHECKED(cuDeviceGet, &device, 0);
  CHECKED(cuDeviceGetName, name, sizeof name, device);
  CHECKED(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CHECKED(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  CHECKED(cuDevicePrimaryCtxRetain, &context, device);
  CHECKED(cuCtxSetCurrent, context);
  return Device{name, 10 * major + minor, Version::from_cuda(release)};
} catch (const std::runtime_error& error) {
  return Error{error.what()};
}

Result<matrix_cases::Bytes, Failure> run(const matrix_cases::Case& c, const std::string& text) {
  Resources held;
  char log[1024] = "";
  auto stage = Failure::Stage::kCompile;
  try {
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
    CUfunction kernel = nullptr;
    CHECKED(cuModuleLoadDataEx, &held.module, text.c_str(), 2, options, values);
    CHECKED(cuModuleGetFunction, &kernel, held.module, "run");

    stage = Failure::Stage::kRun;
    matrix_cases::Bytes output(c.output_size);
    void* parameters[] = {&held.input, &held.output};
    CHECKED(cuMemAlloc, &held.input, c.input.size());
    CHECKED(cuMemAlloc, &held.output, output.size());
    CHECKED(cuMemcpyHtoD, held.input, c.input.data(), c.input.size());
    CHECKED(cuMemsetD8, held.output, 0, output.size());
    CHECKED(cuLaunchKernel, kernel, 1, 1, 1, c.block_size, 1, 1, 0, nullptr, parameters, nullptr);
    CHECKED(cuMemcpyDtoH, output.data(), held.output, output.size());
    return output;
  } catch (const std::runtime_error& error) {
    if (DRIVER(cuCtxSynchronize)() != CUDA_SUCCESS) stage = Failure::Stage::kContextLost;
    return Failure{stage, std::string(trim(fmt::format("{} {}", error.what(), log)))};
  }
}

}  // namespace gpushim::gpu
