#include "driver/launch_site.hpp"

#include "real/memory.hpp"

namespace gpushim::driver {
namespace {

// What CUlaunchConfig and cudaLaunchConfig_t both start with. The runtime's size is wider.
template <typename Size>
struct Config {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  Size shared_bytes;
  CUstream stream;
};

std::array<unsigned, 3> three_from(const api::Call& call, int slot) {
  return {call.get<unsigned>(slot), call.get<unsigned>(slot + 1), call.get<unsigned>(slot + 2)};
}

std::array<unsigned, 3> dim3_at(const api::Call& call, int slot) {
  const auto xy = call.get<std::array<unsigned, 2>>(slot);
  return {xy[0], xy[1], call.get<unsigned>(slot + 1)};
}

template <typename Size>
LaunchSite from_config(const api::Call& call, void** extra) {
  Config<Size> config{};
  std::memcpy(&config, call.get<const void*>(0), sizeof config);
  return {call.get<void*>(1),
          {config.grid, config.block, config.shared_bytes},
          call.get<void**>(2),
          extra,
          config.stream};
}

std::optional<LaunchSite> from_node(const void* address, std::size_t size) {
  CUDA_KERNEL_NODE_PARAMS_v2 node{};
  if (real::readable(address, size).size() != size) return std::nullopt;
  std::memcpy(&node, address, size);
  const bool by_kernel = node.func == nullptr;
  return LaunchSite{by_kernel ? static_cast<void*>(node.kern) : node.func,
                    {{node.gridDimX, node.gridDimY, node.gridDimZ},
                     {node.blockDimX, node.blockDimY, node.blockDimZ},
                     node.sharedMemBytes},
                    node.kernelParams,
                    node.extra,
                    nullptr,
                    by_kernel ? node.ctx : nullptr};
}

}  // namespace

LaunchSite direct_launch_site(const api::Call& call, const LaunchCall& kind) {
  if (kind.shape == Shape::kConfig) return from_config<unsigned>(call, call.get<void**>(3));
  return {call.get<void*>(0),
          {three_from(call, 1), three_from(call, 4), call.get<unsigned>(7)},
          call.get<void**>(9),
          kind.shape == Shape::kPlain ? call.get<void**>(10) : nullptr,
          stream_of_direct_launch(call, kind)};
}

CUstream stream_of_direct_launch(const api::Call& call, const LaunchCall& kind) {
  return kind.shape == Shape::kConfig ? call.get<const CUlaunchConfig*>(0)->hStream
                                      : call.get<CUstream>(8);
}

std::optional<LaunchSite> read_launch_site(const api::Call& call, const LaunchCall& kind) {
  auto* first = call.get<char*>(kind.slot);
  switch (kind.shape) {
    case Shape::kPlain:
    case Shape::kCooperative:
      return direct_launch_site(call, kind);
    case Shape::kConfig:
      if (!real::peek<Config<unsigned>>(call.get<const void*>(0))) return std::nullopt;
      return direct_launch_site(call, kind);
    case Shape::kHandleOnly:
      return LaunchSite{first};
    case Shape::kNodeV1:
      return from_node(first, sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
    case Shape::kNodeV2:
      return from_node(first, sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
    case Shape::kAnyNode:
      if (real::peek<int>(first) != CU_GRAPH_NODE_TYPE_KERNEL) return std::nullopt;
      return from_node(first + kKernelInAnyNode, sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
    case Shape::kRuntime:
      return LaunchSite{first,
                        {dim3_at(call, 1), dim3_at(call, 3), call.get<std::size_t>(6)},
                        call.get<void**>(5)};
    case Shape::kRuntimeConfig:
      if (!real::peek<Config<std::size_t>>(call.get<const void*>(0))) return std::nullopt;
      return from_config<std::size_t>(call, nullptr);
  }
  return std::nullopt;
}

}  // namespace gpushim::driver
