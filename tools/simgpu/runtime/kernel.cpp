// Launching kernels, and asking about them.

#include <array>

#include "simgpu/runtime/registry.hpp"

namespace simgpu::runtime {
namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// A stack, because evaluating a launch's arguments may launch other kernels.
struct Pending {
  std::array<Configuration, 16> configurations;
  size_t count = 0;
};
thread_local Pending pending;

// The runtime has errors of its own for an impossible shape and for an unknown kernel.
void check_launch(cudaError_t status, dim3 grid, dim3 block, cudaStream_t stream) {
  if (status == cudaErrorInvalidValue) {
    const size_t threads = size_t{block.x} * block.y * block.z;
    require(threads >= 1 && threads <= 1024 && block.z <= 64 && grid.x >= 1 && grid.y >= 1 &&
                grid.z >= 1 && grid.y <= 65535 && grid.z <= 65535,
            cudaErrorInvalidConfiguration);
  }
  require(status != cudaErrorInvalidResourceHandle || stream != nullptr,
          cudaErrorInvalidDeviceFunction);
  require(status == cudaSuccess, status);
}

void launch(const void* entry, dim3 grid, dim3 block, void** args, size_t shared_bytes,
            cudaStream_t stream) {
  const cudaError_t status =
      DRIVER(cuLaunchKernel, 4000)
          .attempt(kernel_handle(entry).launchable(), grid.x, grid.y, grid.z, block.x, block.y,
                   block.z, shared_bytes, stream, args, nullptr);
  check_launch(status, grid, block, stream);
}

void launch_cooperative(const void* entry, dim3 grid, dim3 block, void** args, size_t shared_bytes,
                        cudaStream_t stream) {
  const cudaError_t status = DRIVER(cuLaunchCooperativeKernel, 9000)
                                 .attempt(kernel_handle(entry).launchable(), grid.x, grid.y, grid.z,
                                          block.x, block.y, block.z, shared_bytes, stream, args);
  check_launch(status, grid, block, stream);
}

void launch_configured(const cudaLaunchConfig_t& config, const void* entry, void** args) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  CUlaunchConfig converted{grid.x, grid.y, grid.z, block.x, block.y, block.z};
  converted.sharedMemBytes = config.dynamicSmemBytes;
  converted.hStream = config.stream;
  converted.attrs = reinterpret_cast<CUlaunchAttribute*>(config.attrs);
  converted.numAttrs = config.numAttrs;
  const cudaError_t status =
      DRIVER(cuLaunchKernelEx, 11060)
          .attempt(&converted, kernel_handle(entry).launchable(), args, nullptr);
  check_launch(status, grid, block, config.stream);
}

CUfunction function_of(const void* entry) {
  KernelHandle handle = kernel_handle(entry);
  if (handle.function == nullptr)
    DRIVER(cuKernelGetFunction, 12000)(&handle.function, handle.kernel);
  return handle.function;
}

cudaFuncAttributes attributes_of(const void* entry) {
  const KernelHandle handle = kernel_handle(entry);
  const CUdevice device = current_device();
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    if (handle.function != nullptr) {
      DRIVER(cuFuncGetAttribute, 2020)(&value, attribute, handle.function);
    } else {
      DRIVER(cuKernelGetAttribute, 12000)(&value, attribute, handle.kernel, device);
    }
    return value;
  };
  cudaFuncAttributes attributes{};
  attributes.maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  attributes.sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  attributes.constSizeBytes = get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  attributes.localSizeBytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  attributes.numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS);
  attributes.ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
  attributes.binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  attributes.maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  attributes.preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  return attributes;
}

void set_attribute(const void* entry, CUfunction_attribute attribute, int value) {
  const KernelHandle handle = kernel_handle(entry);
  if (handle.function != nullptr) {
    DRIVER(cuFuncSetAttribute, 9000)(handle.function, attribute, value);
  } else {
    DRIVER(cuKernelSetAttribute, 12000)(attribute, value, handle.kernel, current_device());
  }
}

}  // namespace

SIMGPU_TWINS(cudaLaunchKernel, _ptsz,
             (const void* entry, dim3 grid, dim3 block, void** args, size_t shared,
              cudaStream_t stream),
             launch(entry, grid, block, args, shared, stream));
SIMGPU_TWINS(__cudaLaunchKernel, _ptsz,
             (CUkernel kernel, dim3 grid, dim3 block, void** args, size_t shared,
              cudaStream_t stream),
             launch(kernel, grid, block, args, shared, stream));
SIMGPU_TWINS(cudaLaunchCooperativeKernel, _ptsz,
             (const void* entry, dim3 grid, dim3 block, void** args, size_t shared,
              cudaStream_t stream),
             launch_cooperative(entry, grid, block, args, shared, stream));
SIMGPU_TWINS(cudaLaunchKernelExC, _ptsz,
             (const cudaLaunchConfig_t* config, const void* entry, void** args),
             launch_configured(at(config), entry, args));

extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  if (pending.count == pending.configurations.size()) {
    return this_thread().last_error = cudaErrorNotSupported;
  }
  pending.configurations[pending.count++] = {grid, block, shared, stream};
  return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (pending.count == 0) return this_thread().last_error = cudaErrorMissingConfiguration;
  const Configuration& top = pending.configurations[--pending.count];
  *grid = top.grid;
  *block = top.block;
  *shared = top.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = top.stream;
  return cudaSuccess;
}

cudaError_t cudaGetKernel(CUkernel* out, const void* entry) {
  return with_context([&] { at(out) = kernel_of(entry); });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* out, const void* entry) {
  return with_context([&] { at(out) = function_of(entry); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* out, const void* entry) {
  return with_context([&] { at(out) = attributes_of(entry); });
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute attribute, int value) {
  return with_context(
      [&] { set_attribute(entry, static_cast<CUfunction_attribute>(attribute), value); });
}

cudaError_t cudaFuncSetCacheConfig(const void* entry, cudaFuncCache config) {
  return with_context([&] {
    DRIVER(cuFuncSetCacheConfig, 3000)(function_of(entry), static_cast<CUfunc_cache>(config));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* out, const void* entry,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
  return with_context([&] {
    DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 7000)
    (out, function_of(entry), threads, shared, flags);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* out, const void* entry, int threads,
                                                          size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out, entry, threads, shared, 0);
}

}  // extern "C"

}  // namespace simgpu::runtime
