#pragma once

#include <array>
#include <memory>
#include <variant>
#include <vector>

#include "simgpu/driver/context.hpp"

// What a stream or a graph node can be given to do.
namespace simgpu {

struct KernelLaunch {
  void* function = nullptr;
  void* kernel = nullptr;  // the CUkernel, if it was launched by one
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  std::vector<std::byte> parameters;
};

// Memory that a graph allocates and frees, by its Allocation's handle.
struct GraphAllocation {
  void* memory;
};
struct GraphFree {
  std::shared_ptr<void> memory;
};

using Work = std::variant<std::monostate, KernelLaunch, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS,
                          CUDA_HOST_NODE_PARAMS, GraphAllocation, GraphFree>;

// Checks a launch as the driver does, and copies its arguments. `function` may be a CUkernel.
KernelLaunch prepare_launch(Context& context, const CUDA_KERNEL_NODE_PARAMS_v1& request);
void check(const CUDA_MEMCPY3D& copy);
void check(const CUDA_MEMSET_NODE_PARAMS& fill);

void perform(const KernelLaunch& launch);
void perform(const CUDA_MEMCPY3D& copy);
void perform(const CUDA_MEMSET_NODE_PARAMS& fill);
void perform(const Work& work);

}  // namespace simgpu
