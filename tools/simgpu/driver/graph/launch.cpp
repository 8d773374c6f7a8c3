// Making a graph executable, and running it.

#include <algorithm>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

constexpr unsigned long long kKnownFlags =
    CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD |
    CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;

// In an order that respects the dependencies, with each child graph in its node's place.
void list_in_order(const Graph& graph, std::vector<const Node*>& order) {
  std::set<void*> waiting = graph.owned;
  const auto is_waiting = [&](const Edge& edge) { return waiting.contains(edge.from); };
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](void* node) {
      return std::ranges::none_of(get<Node>(node).dependencies, is_waiting);
    });
    require(ready != waiting.end());  // or there is a cycle
    const auto& node = get<Node>(*ready);
    if (const auto* child = std::get_if<ChildGraph>(&node.work)) {
      list_in_order(get<Graph>(child->graph), order);
    } else if (node.enabled) {
      order.push_back(&node);
    }
    waiting.erase(ready);
  }
}

std::vector<const Node*> running_order(const Graph& graph) {
  std::vector<const Node*> order;
  list_in_order(graph, order);
  return order;
}

void instantiate_with_flags(CUgraphExec* out, CUgraph handle, unsigned long long flags) {
  auto& graph = valid<Graph>(handle);
  require(out != nullptr && (flags & ~kKnownFlags) == 0 && !graph.moved);
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) not_simulated("Device launch");
  require(!memory_is_in_use(graph), CUDA_ERROR_NOT_SUPPORTED);
  running_order(graph);
  auto& executable = create<Executable>();
  copy_graph(graph, &executable);
  executable.flags = flags & ~std::uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  executable.source = graph.handle;
  graph.executable = executable.handle;
  executable.give(out);
}

void instantiate(CUgraphExec* out, CUgraph graph) { instantiate_with_flags(out, graph, 0); }

void instantiate_with_parameters(CUgraphExec* out, CUgraph graph,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  at(parameters).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  parameters->hErrNode_out = nullptr;
  instantiate_with_flags(out, graph, parameters->flags);
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void destroy_executable(CUgraphExec executable) { destroy(valid<Executable>(executable)); }
void get_flags(CUgraphExec handle, cuuint64_t* out) { at(out) = valid<Executable>(handle).flags; }

bool& enabled(CUgraphExec executable, CUgraphNode original) {
  Node& node = find_copy(valid<Executable>(executable).graph(), original);
  require(std::holds_alternative<KernelLaunch>(node.work) ||
          std::holds_alternative<CUDA_MEMCPY3D>(node.work) ||
          std::holds_alternative<CUDA_MEMSET_NODE_PARAMS>(node.work));
  return node.enabled;
}

void set_enabled(CUgraphExec executable, CUgraphNode node, unsigned value) {
  enabled(executable, node) = value != 0;
}

void get_enabled(CUgraphExec executable, CUgraphNode node, unsigned* out) {
  at(out) = enabled(executable, node) ? 1 : 0;
}

void upload(CUgraphExec executable, CUstream stream) {
  valid<Executable>(executable);
  stream_of(stream);
}

void launch_graph(CUgraphExec handle, CUstream stream_handle) {
  const auto& executable = valid<Executable>(handle);
  const Stream& stream = stream_of(stream_handle);
  refuse_during_capture(stream);
  check_relaunch(executable);
  for (const Node* node : running_order(executable.graph())) {
    if (stream.context().sticky_error == CUDA_SUCCESS) perform(node->work);
  }
}

}  // namespace

SIMGPU_ENTRY(cuGraphInstantiate, 10000, instantiate);
SIMGPU_ENTRY(cuGraphInstantiate_v2, 11000, instantiate);
SIMGPU_ENTRY(cuGraphInstantiateWithFlags, 11040, instantiate_with_flags);
SIMGPU_ENTRIES(cuGraphInstantiateWithParams, _ptsz, 12000, instantiate_with_parameters);
SIMGPU_ENTRY(cuGraphExecDestroy, 10000, destroy_executable);
SIMGPU_ENTRY(cuGraphExecGetFlags, 12000, get_flags);
SIMGPU_ENTRY(cuGraphNodeSetEnabled, 11060, set_enabled);
SIMGPU_ENTRY(cuGraphNodeGetEnabled, 11060, get_enabled);
SIMGPU_ENTRIES(cuGraphUpload, _ptsz, 11010, upload);
SIMGPU_ENTRIES(cuGraphLaunch, _ptsz, 10000, launch_graph);

}  // namespace simgpu
