#include "launch/site.hpp"

#include "real/memory.hpp"

namespace gpushim::launch {
namespace {

// What cudaLaunchConfig_t starts with.
struct RuntimeConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  std::size_t shared_bytes;
  CUstream stream;
};

std::array<unsigned, 3> dim3_at(const api::Call& call, int slot) {
  const auto xy = call.get<std::array<unsigned, 2>>(slot);
  return {xy[0], xy[1], call.get<unsigned>(slot + 1)};
}

LaunchSite from_direct(const api::Call& call, const LaunchCall& kind) {
  const auto size = [&](int number) { return size_of_direct_launch(call, kind, number); };
  return {call.get<void*>(kind.slot),
          {{size(0), size(1), size(2)}, {size(3), size(4), size(5)}, size(6)},
          parameters_of_direct_launch(call, kind),
          extra_of_direct_launch(call, kind),
          stream_of_direct_launch(call, kind)};
}

std::optional<LaunchSite> from_runtime_config(const api::Call& call) {
  const auto config = real::peek<RuntimeConfig>(call.get<const void*>(0));
  if (!config) return std::nullopt;
  return LaunchSite{call.get<void*>(1),
                    {config->grid, config->block, config->shared_bytes},
                    call.get<void**>(2),
                    nullptr,
                    config->stream};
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

OtherKernel::OtherKernel(api::Call& call, const LaunchCall& kind, void* function,
                         unsigned shared_bytes)
    : call_(call) {
  constexpr int kSharedBytesSlot = 7;
  const bool in_arguments = is_direct(kind) && kind.shape != Shape::kConfig;
  const int size_slot = in_arguments ? kSharedBytesSlot : is_direct(kind) ? 0 : kind.slot;
  given_ = {{{kind.slot, call.get<std::uint64_t>(kind.slot)},
             {size_slot, call.get<std::uint64_t>(size_slot)}}};
  if (is_direct(kind)) call.set(kind.slot, function);
  if (in_arguments) {
    call.set(size_slot, shared_bytes);
    return;
  }
  if (kind.shape == Shape::kConfig) {
    std::memcpy(copy_.data(), call.get<const void*>(0), sizeof(CUlaunchConfig));
    reinterpret_cast<CUlaunchConfig*>(copy_.data())->sharedMemBytes = shared_bytes;
  } else {
    const auto [size, start] = extent_of_node(kind);
    std::memcpy(copy_.data(), call.get<const void*>(kind.slot), size);
    auto* node = reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v2*>(copy_.data() + start);
    node->func = static_cast<CUfunction>(function);
    node->kern = nullptr;
    node->ctx = nullptr;
    node->sharedMemBytes = shared_bytes;
  }
  call.set(size_slot, copy_.data());
}

OtherKernel::~OtherKernel() {
  for (const auto& [slot, value] : given_) call_.set(slot, value);
}

std::optional<LaunchSite> read_launch_site(const api::Call& call, const LaunchCall& kind) {
  auto* first = call.get<char*>(kind.slot);
  switch (kind.shape) {
    case Shape::kPlain:
    case Shape::kCooperative:
      return from_direct(call, kind);
    case Shape::kConfig:
      if (!real::peek<CUlaunchConfig>(call.get<const void*>(0))) return std::nullopt;
      return from_direct(call, kind);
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
      return from_runtime_config(call);
  }
  return std::nullopt;
}

}  // namespace gpushim::launch
