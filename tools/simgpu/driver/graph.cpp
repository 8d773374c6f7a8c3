#include "simgpu/driver/graph.hpp"

#include <algorithm>
#include <cstring>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/module.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

using std::size_t;
using KernelV1 = CUDA_KERNEL_NODE_PARAMS_v1;
using KernelV2 = CUDA_KERNEL_NODE_PARAMS_v2;
using Copy = CUDA_MEMCPY3D;
using Fill = CUDA_MEMSET_NODE_PARAMS;
using Host = CUDA_HOST_NODE_PARAMS;

// In the order of Work's alternatives.
constexpr CUgraphNodeType kNodeTypes[] = {CU_GRAPH_NODE_TYPE_EMPTY,   CU_GRAPH_NODE_TYPE_KERNEL,
                                          CU_GRAPH_NODE_TYPE_MEMCPY,  CU_GRAPH_NODE_TYPE_MEMSET,
                                          CU_GRAPH_NODE_TYPE_HOST,    CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                                          CU_GRAPH_NODE_TYPE_MEM_FREE};
static_assert(std::size(kNodeTypes) == std::variant_size_v<Work>);

// CUgraphNodeParams, which the headers have from 12.2, as far as it is simulated.
struct AnyParameters {
  CUgraphNodeType type;
  int reserved[3];
  union {
    KernelV2 kernel;
    struct {
      int flags;
      CUcontext context;
      Copy copy;
    } memcpy;
    Fill fill;
    Host host;
  };
};

// A snapshot of a graph's work, in an order that respects its dependencies.
struct Executable : Object {
  std::vector<void*> order;
  std::map<void*, Work> work;
};

// The manual gives INVALID_VALUE for every bad handle in this part of the API.
template <typename T>
T& valid(const void* handle) {
  require_initialized();
  return get<T>(handle, CUDA_ERROR_INVALID_VALUE);
}

Work work_of(const KernelV1& kernel) { return prepare_launch(current_context(), kernel); }

Work work_of(const KernelV2& kernel) {
  KernelV1 request;
  std::memcpy(&request, &kernel, sizeof request);
  if (kernel.func != nullptr) return work_of(request);
  request.func = reinterpret_cast<CUfunction>(kernel.kern);
  return prepare_launch(kernel.ctx != nullptr ? valid<Context>(kernel.ctx) : current_context(),
                        request);
}

Work work_of(const Copy& copy) {
  check(copy);
  return copy;
}

Work work_of(const Fill& fill) {
  check(fill);
  return fill;
}

Work work_of(const Host& host) {
  require(host.fn != nullptr);
  return host;
}

Work work_of(const AnyParameters& any) {
  switch (any.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return {};
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return work_of(any.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return work_of(any.memcpy.copy);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return work_of(any.fill);
    case CU_GRAPH_NODE_TYPE_HOST:
      return work_of(any.host);
    default:
      not_simulated(gpushim::cat("A graph node of type ", static_cast<int>(any.type)));
  }
}

void replace(Work& work, Work other) {
  require(work.index() == other.index());
  work = std::move(other);
}

template <typename Parameters>
void add(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count,
         const Parameters* parameters) {
  require(out != nullptr && (dependencies != nullptr || count == 0));
  add_node(valid<Graph>(graph), {dependencies, count}, work_of(at(parameters))).give(out);
}

void add_empty(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count) {
  const AnyParameters empty{CU_GRAPH_NODE_TYPE_EMPTY};
  add(out, graph, dependencies, count, &empty);
}

// Edge data only lets a node start early, so finishing each node first satisfies any.
void add_with_edges(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, const void*,
                    size_t count, const AnyParameters* parameters) {
  add(out, graph, dependencies, count, parameters);
}

template <typename Parameters>
void set(CUgraphNode node, const Parameters* parameters) {
  replace(valid<Node>(node).work, work_of(at(parameters)));
}

template <typename Parameters>
void update(CUgraphExec handle, CUgraphNode node, const Parameters* parameters) {
  auto& executable = valid<Executable>(handle);
  require(executable.work.contains(node));
  replace(executable.work[node], work_of(at(parameters)));
}

template <typename Parameters>
void get_plain(CUgraphNode node, Parameters* out) {
  at(out) = at(std::get_if<Parameters>(&valid<Node>(node).work));
}

void get_kernel(CUgraphNode handle, KernelV1* out) {
  auto& node = valid<Node>(handle);
  KernelLaunch& launch = at(std::get_if<KernelLaunch>(&node.work));
  node.arguments.clear();
  for (const auto& parameter : get<Function>(launch.function).facts().parameters) {
    node.arguments.push_back(launch.parameters.data() + parameter.offset);
  }
  const auto [grid, block] = std::pair(launch.grid, launch.block);
  at(out) = {static_cast<CUfunction>(launch.function),
             grid[0],
             grid[1],
             grid[2],
             block[0],
             block[1],
             block[2],
             launch.shared_bytes,
             node.arguments.data(),
             nullptr};
}

void get_kernel_v2(CUgraphNode handle, KernelV2* out) {
  get_kernel(handle, reinterpret_cast<KernelV1*>(out));
  const auto& launch = std::get<KernelLaunch>(valid<Node>(handle).work);
  out->kern = static_cast<CUkernel>(launch.kernel);
  get<Function>(launch.function).module().context().give(&out->ctx);
}

void get_type(CUgraphNode node, CUgraphNodeType* out) {
  at(out) = kNodeTypes[valid<Node>(node).work.index()];
}

void create_graph(CUgraph* out, unsigned flags) {
  require_initialized();
  require(out != nullptr && flags == 0);
  create<Graph>().give(out);
}

void destroy_graph(CUgraph graph) { destroy(valid<Graph>(graph)); }
void destroy_executable(CUgraphExec executable) { destroy(valid<Executable>(executable)); }

void get_nodes(CUgraph handle, CUgraphNode* out, size_t* count) {
  const std::set<void*>& nodes = valid<Graph>(handle).owned;
  auto node = nodes.begin();
  for (size_t i = 0; out != nullptr && i < at(count); ++i) {
    out[i] = node == nodes.end() ? nullptr : static_cast<CUgraphNode>(*node++);
  }
  at(count) = out == nullptr ? nodes.size() : std::min(*count, nodes.size());
}

void add_dependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                      size_t count) {
  const auto& graph = valid<Graph>(handle);
  require(count == 0 || (from != nullptr && to != nullptr));
  for (size_t i = 0; i < count; ++i) {
    require(graph.owned.contains(from[i]) && graph.owned.contains(to[i]));
    get<Node>(to[i]).dependencies.push_back(from[i]);
  }
}

void add_dependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const void*,
                         size_t count) {
  add_dependencies(graph, from, to, count);
}

std::vector<void*> running_order(const Graph& graph) {
  std::vector<void*> order;
  std::set<void*> waiting = graph.owned;
  const auto is_waiting = [&](CUgraphNode node) { return waiting.contains(node); };
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](void* node) {
      return std::ranges::none_of(get<Node>(node).dependencies, is_waiting);
    });
    require(ready != waiting.end());  // or there is a cycle
    order.push_back(*ready);
    waiting.erase(ready);
  }
  return order;
}

void instantiate(CUgraphExec* out, CUgraph handle) {
  require(out != nullptr);
  std::vector<void*> order = running_order(valid<Graph>(handle));
  auto& executable = create<Executable>();
  for (void* node : order) executable.work[node] = get<Node>(node).work;
  executable.order = std::move(order);
  executable.give(out);
}

void instantiate_with_flags(CUgraphExec* out, CUgraph graph, unsigned long long flags) {
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) not_simulated("Device launch");
  instantiate(out, graph);
}

void instantiate_with_parameters(CUgraphExec* out, CUgraph graph,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  at(parameters).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  parameters->hErrNode_out = nullptr;
  instantiate_with_flags(out, graph, parameters->flags);
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void upload(CUgraphExec executable, CUstream stream) {
  valid<Executable>(executable);
  stream_of(stream);
}

void launch_graph(CUgraphExec handle, CUstream stream_handle) {
  const auto& executable = valid<Executable>(handle);
  const Stream& stream = stream_of(stream_handle);
  refuse_during_capture(stream);
  for (void* node : executable.order) {
    if (stream.context().sticky_error == CUDA_SUCCESS) perform(executable.work.at(node));
  }
}

}  // namespace

Node& add_node(Graph& graph, std::span<const CUgraphNode> dependencies, Work work) {
  for (CUgraphNode dependency : dependencies) require(graph.owned.contains(dependency));
  auto& node = create<Node>(&graph);
  node.work = std::move(work);
  node.dependencies.assign(dependencies.begin(), dependencies.end());
  return node;
}

SIMGPU_ENTRY(cuGraphCreate, 10000, create_graph);
SIMGPU_ENTRY(cuGraphDestroy, 10000, destroy_graph);
SIMGPU_ENTRY(cuGraphGetNodes, 10000, get_nodes);
SIMGPU_ENTRY(cuGraphNodeGetType, 10000, get_type);
SIMGPU_ENTRY(cuGraphAddDependencies, 10000, add_dependencies);
SIMGPU_ENTRY(cuGraphAddDependencies_v2, 12030, add_dependencies_v2);
SIMGPU_ENTRY(cuGraphAddEmptyNode, 10000, add_empty);
SIMGPU_ENTRY(cuGraphAddKernelNode, 10000, add<KernelV1>);
SIMGPU_ENTRY(cuGraphAddKernelNode_v2, 12000, add<KernelV2>);
SIMGPU_ENTRY(cuGraphAddMemcpyNode, 10000, add<Copy>);
SIMGPU_ENTRY(cuGraphAddMemsetNode, 10000, add<Fill>);
SIMGPU_ENTRY(cuGraphAddHostNode, 10000, add<Host>);
SIMGPU_ENTRY(cuGraphAddNode, 12020, add<AnyParameters>);
SIMGPU_ENTRY(cuGraphAddNode_v2, 12030, add_with_edges);
SIMGPU_ENTRY(cuGraphKernelNodeGetParams, 10000, get_kernel);
SIMGPU_ENTRY(cuGraphKernelNodeGetParams_v2, 12000, get_kernel_v2);
SIMGPU_ENTRY(cuGraphMemcpyNodeGetParams, 10000, get_plain<Copy>);
SIMGPU_ENTRY(cuGraphMemsetNodeGetParams, 10000, get_plain<Fill>);
SIMGPU_ENTRY(cuGraphHostNodeGetParams, 10000, get_plain<Host>);
SIMGPU_ENTRY(cuGraphKernelNodeSetParams, 10000, set<KernelV1>);
SIMGPU_ENTRY(cuGraphKernelNodeSetParams_v2, 12000, set<KernelV2>);
SIMGPU_ENTRY(cuGraphMemcpyNodeSetParams, 10000, set<Copy>);
SIMGPU_ENTRY(cuGraphMemsetNodeSetParams, 10000, set<Fill>);
SIMGPU_ENTRY(cuGraphHostNodeSetParams, 10000, set<Host>);
SIMGPU_ENTRY(cuGraphNodeSetParams, 12020, set<AnyParameters>);
SIMGPU_ENTRY(cuGraphExecKernelNodeSetParams, 10010, update<KernelV1>);
SIMGPU_ENTRY(cuGraphExecKernelNodeSetParams_v2, 12000, update<KernelV2>);
SIMGPU_ENTRY(cuGraphExecMemcpyNodeSetParams, 10020, update<Copy>);
SIMGPU_ENTRY(cuGraphExecMemsetNodeSetParams, 10020, update<Fill>);
SIMGPU_ENTRY(cuGraphExecHostNodeSetParams, 10020, update<Host>);
SIMGPU_ENTRY(cuGraphExecNodeSetParams, 12020, update<AnyParameters>);
SIMGPU_ENTRY(cuGraphInstantiate, 10000, instantiate);
SIMGPU_ENTRY(cuGraphInstantiate_v2, 11000, instantiate);
SIMGPU_ENTRY(cuGraphInstantiateWithFlags, 11040, instantiate_with_flags);
SIMGPU_ENTRIES(cuGraphInstantiateWithParams, _ptsz, 12000, instantiate_with_parameters);
SIMGPU_ENTRIES(cuGraphUpload, _ptsz, 11010, upload);
SIMGPU_ENTRIES(cuGraphLaunch, _ptsz, 10000, launch_graph);
SIMGPU_ENTRY(cuGraphExecDestroy, 10000, destroy_executable);

}  // namespace simgpu
