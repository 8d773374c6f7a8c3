#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/bytes.hpp"
#include "trace/events.hpp"

// Where each way of launching a kernel, or of putting one in a graph, has its arguments.
namespace gpushim::launch {

enum class Shape {
  kPlain,          // cuLaunchKernel
  kCooperative,    // the same without `extra`
  kConfig,         // cuLaunchKernelEx
  kHandleOnly,     // cuLaunchGrid and its kind
  kNodeV1,         // a CUDA_KERNEL_NODE_PARAMS_v1
  kNodeV2,         // a CUDA_KERNEL_NODE_PARAMS_v2
  kAnyNode,        // a CUgraphNodeParams
  kRuntime,        // cudaLaunchKernel
  kRuntimeConfig,  // cudaLaunchKernelExC
};

struct LaunchCall {
  std::string_view name;
  Shape shape;
  int slot = 0;  // of the kernel, or of the structure that has it
};

inline constexpr auto kLaunchCalls = std::to_array<LaunchCall>({
    {"cuLaunchKernel", Shape::kPlain},
    {"cuLaunchCooperativeKernel", Shape::kCooperative},
    {"cuLaunchKernelEx", Shape::kConfig, 1},
    {"cuLaunch", Shape::kHandleOnly},
    {"cuLaunchGrid", Shape::kHandleOnly},
    {"cuLaunchGridAsync", Shape::kHandleOnly},
    {"cuGraphAddKernelNode", Shape::kNodeV1, 4},
    {"cuGraphAddKernelNode_v2", Shape::kNodeV2, 4},
    {"cuGraphKernelNodeSetParams", Shape::kNodeV1, 1},
    {"cuGraphKernelNodeSetParams_v2", Shape::kNodeV2, 1},
    {"cuGraphExecKernelNodeSetParams", Shape::kNodeV1, 2},
    {"cuGraphExecKernelNodeSetParams_v2", Shape::kNodeV2, 2},
    {"cuGraphAddNode", Shape::kAnyNode, 4},
    {"cuGraphAddNode_v2", Shape::kAnyNode, 5},
    {"cuGraphAddNode_v3", Shape::kAnyNode, 5},
    {"cuGraphNodeSetParams", Shape::kAnyNode, 1},
    {"cuGraphNodeSetParams_v2", Shape::kAnyNode, 1},
    {"cuGraphExecNodeSetParams", Shape::kAnyNode, 2},
    {"cudaLaunchKernel", Shape::kRuntime},
    {"cudaLaunchCooperativeKernel", Shape::kRuntime},
    {"__cudaLaunchKernel", Shape::kRuntime},
    {"cudaLaunchKernelExC", Shape::kRuntimeConfig, 1},
});

// CUgraphNodeParams is newer than some toolkits that build this.
inline constexpr std::size_t kAnyNodeSize = 256;
inline constexpr std::size_t kKernelInAnyNode = 16;

struct LaunchSite {
  void* kernel = nullptr;
  trace::Launch launch;
  void** parameters = nullptr;
  void** extra = nullptr;
  CUstream stream = nullptr;
  CUcontext context = nullptr;
};

// Whether the kernel is one of the call's own arguments, and is run at once.
inline bool is_direct(const LaunchCall& kind) {
  return kind.shape == Shape::kPlain || kind.shape == Shape::kCooperative ||
         kind.shape == Shape::kConfig;
}

// These trust a configuration's address, as the driver does. They are inline for a launch's sake.
inline CUstream stream_of_direct_launch(const api::Call& call, const LaunchCall& kind) {
  return kind.shape == Shape::kConfig ? call.get<const CUlaunchConfig*>(0)->hStream
                                      : call.get<CUstream>(8);
}

// A null stream means another one to a _ptsz entry point than to the shim's own calls.
inline CUstream explicit_stream_of(const api::Call& call, const LaunchCall& kind) {
  if (CUstream stream = stream_of_direct_launch(call, kind)) return stream;
  const bool per_thread = call.function().name()[kind.name.size()] != '\0';
  return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

// Whether device code is to get a graph node that it can change. The id is newer than some
// toolkits.
inline bool asks_for_updatable_node(const CUlaunchAttribute& attribute) {
  constexpr int kUpdatableNode = 13;
  return static_cast<int>(attribute.id) == kUpdatableNode &&
         Bytes(&attribute.value, sizeof(int)).read<int>(0) != 0;
}

// The grid's x, y and z, the block's, and the shared bytes: numbers 0 to 6.
inline unsigned size_of_direct_launch(const api::Call& call, const LaunchCall& kind, int number) {
  return kind.shape == Shape::kConfig ? call.get<const unsigned*>(0)[number]
                                      : call.get<unsigned>(1 + number);
}

inline void** parameters_of_direct_launch(const api::Call& call, const LaunchCall& kind) {
  return call.get<void**>(kind.shape == Shape::kConfig ? 2 : 9);
}

inline void** extra_of_direct_launch(const api::Call& call, const LaunchCall& kind) {
  if (kind.shape == Shape::kCooperative) return nullptr;
  return call.get<void**>(kind.shape == Shape::kConfig ? 3 : 10);
}

inline void set_arguments_of_direct_launch(api::Call& call, const LaunchCall& kind,
                                           void** parameters, void** extra) {
  const int slot = kind.shape == Shape::kConfig ? 2 : 9;
  call.set(slot, parameters);
  if (kind.shape != Shape::kCooperative) call.set(slot + 1, extra);
}

// While this lasts, the call launches another function with other bytes of shared memory. It is not
// for Shape::kHandleOnly, or a runtime's calls.
class OtherKernel {
 public:
  OtherKernel(api::Call& call, const LaunchCall& kind, void* function, unsigned shared_bytes);
  ~OtherKernel();
  OtherKernel(const OtherKernel&) = delete;
  OtherKernel& operator=(const OtherKernel&) = delete;

 private:
  api::Call& call_;
  std::array<std::pair<int, std::uint64_t>, 2> given_;  // slots, with what the program put there
  alignas(16) std::array<char, kAnyNodeSize> copy_{};
};

// The bytes of the structure that a call for a graph node takes, and where its kernel's part
// starts.
inline std::pair<std::size_t, std::size_t> extent_of_node(const LaunchCall& kind) {
  if (kind.shape == Shape::kAnyNode) return {kAnyNodeSize, kKernelInAnyNode};
  return {kind.shape == Shape::kNodeV2 ? sizeof(CUDA_KERNEL_NODE_PARAMS_v2)
                                       : sizeof(CUDA_KERNEL_NODE_PARAMS_v1),
          0};
}

// Unset for a graph node of another kind, or a structure that cannot be read.
std::optional<LaunchSite> read_launch_site(const api::Call& call, const LaunchCall& kind);

}  // namespace gpushim::launch
