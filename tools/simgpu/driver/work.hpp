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
  bool cooperative = false;
};

// What the nodes that allocate and free one piece of memory share.
struct GraphMemory {
  ~GraphMemory();

  void* allocation = nullptr;
  CUDA_MEM_ALLOC_NODE_PARAMS parameters{};
  void* graph = nullptr;     // that allocates it
  std::set<void*> freed_by;  // graphs
};
struct GraphAllocation {
  std::shared_ptr<GraphMemory> memory;
};
struct GraphFree {
  std::shared_ptr<GraphMemory> memory;
};

// The graph belongs to the node.
struct ChildGraph {
  CUgraph graph;
};
struct EventRecord {
  CUevent event;
};
struct EventWait {
  CUevent event;
};

using Work = std::variant<std::monostate, KernelLaunch, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS,
                          CUDA_HOST_NODE_PARAMS, GraphAllocation, GraphFree, ChildGraph,
                          EventRecord, EventWait>;

// Checks a launch as the driver does, and copies its arguments. `function` may be a CUkernel.
KernelLaunch prepare_launch(Context& context, const CUDA_KERNEL_NODE_PARAMS_v1& request);
void check(const CUDA_MEMCPY3D& copy);
void check(const CUDA_MEMSET_NODE_PARAMS& fill);
void check(CUevent event);
// The first bytes of its source and its destination.
std::array<CUdeviceptr, 2> operands_of(const CUDA_MEMCPY3D& copy);

void perform(const KernelLaunch& launch);
void perform(const CUDA_MEMCPY3D& copy);
void perform(const CUDA_MEMSET_NODE_PARAMS& fill);
void perform(const GraphAllocation& allocation);
void perform(const GraphFree& freeing);
// Of any kind but a child graph.
void perform(const Work& work);

}  // namespace simgpu
