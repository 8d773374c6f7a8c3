#include "simgpu/blas/device.hpp"

#include <dlfcn.h>

#include "simgpu/blas/library.hpp"

namespace simgpu::blas {
namespace {

constexpr std::size_t kWorkspaceBytes = 1 << 20;
constexpr int kFirstSmOfCublas13 = 75;

// Like NVIDIA's, this library opens the driver instead of linking it.
void* look_up(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* address = driver != nullptr ? dlsym(driver, name) : nullptr;
  demand(address != nullptr, kNotInitialized);
  return address;
}

// A driver function by its exported name, looked up at first use.
#define DRIVER(name)                                   \
  [] {                                                 \
    static auto* const entry = look_up(#name);         \
    return reinterpret_cast<decltype(&(name))>(entry); \
  }()

void or_else(Status status, CUresult result) { demand(result == CUDA_SUCCESS, status); }

void start_driver() {
  or_else(kNotInitialized, DRIVER(cuInit)(0));
  int release = 0;
  or_else(kNotInitialized, DRIVER(cuDriverGetVersion)(&release));
  demand(release / 1000 >= major(), kNotInitialized);
  CUcontext context = nullptr;
  or_else(kNotInitialized, DRIVER(cuCtxGetCurrent)(&context));
  if (context != nullptr) return;
  or_else(kNotInitialized, DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  or_else(kNotInitialized, DRIVER(cuCtxSetCurrent)(context));
}

int attribute(CUdevice_attribute which, CUdevice device) {
  int value = 0;
  or_else(kNotInitialized, DRIVER(cuDeviceGetAttribute)(&value, which, device));
  return value;
}

}  // namespace

int current_sm() {
  start_driver();
  CUdevice device = 0;
  or_else(kNotInitialized, DRIVER(cuCtxGetDevice)(&device));
  const int sm = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) +
                 attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  demand(major() < 13 || sm >= kFirstSmOfCublas13, kArchMismatch);
  return sm;
}

CUdeviceptr allocate_workspace() {
  CUdeviceptr workspace = 0;
  or_else(kNotInitialized, DRIVER(cuMemAlloc_v2)(&workspace, kWorkspaceBytes));
  return workspace;
}

// The context may be gone already, and the memory with it.
void free_workspace(CUdeviceptr workspace) { DRIVER(cuMemFree_v2)(workspace); }

bool is_allocated(const void* begin, std::size_t size) {
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  CUdeviceptr start = 0;
  std::size_t length = 0;
  void* answers[] = {&start, &length};
  const auto address = reinterpret_cast<CUdeviceptr>(begin);
  or_else(kExecutionFailed, DRIVER(cuPointerGetAttributes)(2, asked, answers, address));
  return start != 0 && size <= start + length - address;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  // What this refuses, the launch that follows refuses too, with the effect that a launch has.
  DRIVER(cuStreamIsCapturing)(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void enqueue(CUstream stream, CUhostFn function, void* data) {
  or_else(kExecutionFailed, DRIVER(cuLaunchHostFunc)(stream, function, data));
}

}  // namespace simgpu::blas
