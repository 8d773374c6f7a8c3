#pragma once

#include "simgpu/runtime/runtime.hpp"

// The kernels and variables that nvcc's start-up code registers, loaded at their first use.
namespace simgpu::runtime {

// A kernel as this runtime's release holds it: 13.x by its CUkernel, 12.x by its CUfunction.
struct KernelHandle {
  // What the launch calls take.
  CUfunction launchable() const {
    return function != nullptr ? function : reinterpret_cast<CUfunction>(kernel);
  }

  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
};

// `entry` is a kernel's host stub or a cudaKernel_t.
KernelHandle kernel_handle(const void* entry);
CUkernel kernel_of(const void* entry);

struct Symbol {
  CUdeviceptr address = 0;
  size_t size = 0;
};
Symbol symbol_of(const void* host_variable);

}  // namespace simgpu::runtime
