// Each kind of graph node: adding one, and reading and changing its parameters.

#include <cstring>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/graph/graph.hpp"
#include "simgpu/driver/module.hpp"

namespace simgpu {
namespace {

using std::size_t;
using KernelV1 = CUDA_KERNEL_NODE_PARAMS_v1;
using KernelV2 = CUDA_KERNEL_NODE_PARAMS_v2;
using Copy = CUDA_MEMCPY3D;
using Fill = CUDA_MEMSET_NODE_PARAMS;
using Host = CUDA_HOST_NODE_PARAMS;

// In the order of Work's alternatives.
constexpr CUgraphNodeType kNodeTypes[] = {
    CU_GRAPH_NODE_TYPE_EMPTY,     CU_GRAPH_NODE_TYPE_KERNEL, CU_GRAPH_NODE_TYPE_MEMCPY,
    CU_GRAPH_NODE_TYPE_MEMSET,    CU_GRAPH_NODE_TYPE_HOST,   CU_GRAPH_NODE_TYPE_MEM_ALLOC,
    CU_GRAPH_NODE_TYPE_MEM_FREE,  CU_GRAPH_NODE_TYPE_GRAPH,  CU_GRAPH_NODE_TYPE_EVENT_RECORD,
    CU_GRAPH_NODE_TYPE_WAIT_EVENT};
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
    struct {
      CUgraph graph;
      int move;  // from 12.9
    } child;
    CUevent event;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation;
    CUdeviceptr freed;
  };
};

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

Work work_of(const EventRecord& record) {
  check(record.event);
  return record;
}

Work work_of(const EventWait& wait) {
  check(wait.event);
  return wait;
}

// The graph is still the caller's.
Work work_of(const ChildGraph& child) {
  valid<Graph>(child.graph);
  return child;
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
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return work_of(ChildGraph{any.child.graph});
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return work_of(EventRecord{any.event});
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return work_of(EventWait{any.event});
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      fail(CUDA_ERROR_NOT_SUPPORTED);  // their parameters never change
    default:
      not_simulated(fmt::format("A graph node of type {}", static_cast<int>(any.type)));
  }
}

// The graph that a child-graph node of `parent` is to copy, or with `move` to take over.
Graph& take_child(const Graph& parent, CUgraph handle, bool move) {
  auto& child = valid<Graph>(handle);
  require(&child != &parent && !child.moved);
  if (!move) {
    refuse_memory_nodes(child);
    return child;
  }
  for (const Object* above = &parent; above != nullptr; above = above->owner) {
    require(above != &child);
  }
  require(child.owner == nullptr);
  require(!memory_is_in_use(child), CUDA_ERROR_NOT_SUPPORTED);
  if (parent.owner != nullptr) refuse_memory_nodes(child);
  return child;
}

void embed(Node& node, Graph& child, bool move) {
  Graph& own = move ? child : copy_graph(child, nullptr);
  destroy_owned(node);
  own.moved = move;
  own.owner = &node;
  node.owned.insert(own.handle);
  own.give(&std::get<ChildGraph>(node.work).graph);
}

void add_with_edges(CUgraphNode* out, CUgraph handle, const CUgraphNode* dependencies,
                    const EdgeData* data, size_t count, AnyParameters* parameters) {
  require(out != nullptr && (dependencies != nullptr || count == 0));
  auto& graph = valid<Graph>(handle);
  AnyParameters& any = at(parameters);
  const auto add = [&](Work work) -> Node& {
    Node& node = add_node(graph, {dependencies, count}, std::move(work), data);
    node.give(out);
    return node;
  };
  if (any.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    add(plan_allocation(graph, current_context(), any.allocation));
  } else if (any.type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    add(plan_free(graph, any.freed));
  } else if (any.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    const bool move = any.child.move != 0;
    Graph& child = take_child(graph, any.child.graph, move);
    embed(add(ChildGraph{}), child, move);
  } else {
    add(work_of(any));
  }
}

void add_any(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count,
             AnyParameters* parameters) {
  add_with_edges(out, graph, dependencies, nullptr, count, parameters);
}

template <typename Parameters>
void add(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count,
         const Parameters* parameters) {
  require(out != nullptr && (dependencies != nullptr || count == 0));
  add_node(valid<Graph>(graph), {dependencies, count}, work_of(at(parameters))).give(out);
}

// For a node whose only parameter is a handle or an address, or that has none.
template <CUgraphNodeType type>
void add_simple(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                std::uint64_t parameter) {
  AnyParameters any{};
  any.type = type;
  std::memcpy(&any.child, &parameter, sizeof parameter);
  add_any(out, graph, dependencies, count, &any);
}

void add_empty(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count) {
  add_simple<CU_GRAPH_NODE_TYPE_EMPTY>(out, graph, dependencies, count, 0);
}

void add_allocation(CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                    CUDA_MEM_ALLOC_NODE_PARAMS* request) {
  AnyParameters any{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .allocation = at(request)};
  add_any(out, graph, dependencies, count, &any);
  request->dptr = any.allocation.dptr;
}

// New parameters leave a node's type and attributes as they are.
template <typename Parameters>
Work new_work(const Node& node, const Parameters* parameters) {
  Work work = work_of(at(parameters));
  require(work.index() == node.work.index());
  if (auto* launch = std::get_if<KernelLaunch>(&work)) {
    launch->cooperative = std::get<KernelLaunch>(node.work).cooperative;
  }
  return work;
}

template <typename Parameters>
void set(CUgraphNode handle, const Parameters* parameters) {
  auto& node = valid<Node>(handle);
  Work work = new_work(node, parameters);
  const auto* child = std::get_if<ChildGraph>(&work);
  if (child == nullptr) return set_work(node, std::move(work));
  embed(node, take_child(node.graph(), child->graph, false), false);
}

template <typename Parameters>
void update(CUgraphExec executable, CUgraphNode original, const Parameters* parameters) {
  Node& node = find_copy(valid<Executable>(executable).graph(), original);
  update_node(node, new_work(node, parameters));
}

// EventRecord, EventWait and ChildGraph each hold one handle, which is passed by value.
template <typename Holder>
void set_handle(CUgraphNode node, Holder holder) {
  set(node, &holder);
}

template <typename Holder>
void update_handle(CUgraphExec executable, CUgraphNode node, Holder holder) {
  update(executable, node, &holder);
}

void get_allocation(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* out) {
  at(out) = at(std::get_if<GraphAllocation>(&valid<Node>(node).work)).memory->parameters;
}

void get_freed(CUgraphNode node, CUdeviceptr* out) {
  at(out) = at(std::get_if<GraphFree>(&valid<Node>(node).work)).memory->parameters.dptr;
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

}  // namespace

SIMGPU_ENTRY(cuGraphNodeGetType, 10000, get_type);
SIMGPU_ENTRY(cuGraphAddEmptyNode, 10000, add_empty);
SIMGPU_ENTRY(cuGraphAddKernelNode, 10000, add<KernelV1>);
SIMGPU_ENTRY(cuGraphAddKernelNode_v2, 12000, add<KernelV2>);
SIMGPU_ENTRY(cuGraphAddMemcpyNode, 10000, add<Copy>);
SIMGPU_ENTRY(cuGraphAddMemsetNode, 10000, add<Fill>);
SIMGPU_ENTRY(cuGraphAddHostNode, 10000, add<Host>);
SIMGPU_ENTRY(cuGraphAddChildGraphNode, 10000, add_simple<CU_GRAPH_NODE_TYPE_GRAPH>);
SIMGPU_ENTRY(cuGraphAddEventRecordNode, 11010, add_simple<CU_GRAPH_NODE_TYPE_EVENT_RECORD>);
SIMGPU_ENTRY(cuGraphAddEventWaitNode, 11010, add_simple<CU_GRAPH_NODE_TYPE_WAIT_EVENT>);
SIMGPU_ENTRY(cuGraphAddMemAllocNode, 11040, add_allocation);
SIMGPU_ENTRY(cuGraphAddMemFreeNode, 11040, add_simple<CU_GRAPH_NODE_TYPE_MEM_FREE>);
SIMGPU_ENTRY(cuGraphAddNode, 12020, add_any);
SIMGPU_ENTRY(cuGraphAddNode_v2, 12030, add_with_edges);
SIMGPU_ENTRY(cuGraphKernelNodeGetParams, 10000, get_kernel);
SIMGPU_ENTRY(cuGraphKernelNodeGetParams_v2, 12000, get_kernel_v2);
SIMGPU_ENTRY(cuGraphMemcpyNodeGetParams, 10000, get_plain<Copy>);
SIMGPU_ENTRY(cuGraphMemsetNodeGetParams, 10000, get_plain<Fill>);
SIMGPU_ENTRY(cuGraphHostNodeGetParams, 10000, get_plain<Host>);
SIMGPU_ENTRY(cuGraphChildGraphNodeGetGraph, 10000, get_plain<ChildGraph>);
SIMGPU_ENTRY(cuGraphEventRecordNodeGetEvent, 11010, get_plain<EventRecord>);
SIMGPU_ENTRY(cuGraphEventWaitNodeGetEvent, 11010, get_plain<EventWait>);
SIMGPU_ENTRY(cuGraphMemAllocNodeGetParams, 11040, get_allocation);
SIMGPU_ENTRY(cuGraphMemFreeNodeGetParams, 11040, get_freed);
SIMGPU_ENTRY(cuGraphKernelNodeSetParams, 10000, set<KernelV1>);
SIMGPU_ENTRY(cuGraphKernelNodeSetParams_v2, 12000, set<KernelV2>);
SIMGPU_ENTRY(cuGraphMemcpyNodeSetParams, 10000, set<Copy>);
SIMGPU_ENTRY(cuGraphMemsetNodeSetParams, 10000, set<Fill>);
SIMGPU_ENTRY(cuGraphHostNodeSetParams, 10000, set<Host>);
SIMGPU_ENTRY(cuGraphEventRecordNodeSetEvent, 11010, set_handle<EventRecord>);
SIMGPU_ENTRY(cuGraphEventWaitNodeSetEvent, 11010, set_handle<EventWait>);
SIMGPU_ENTRY(cuGraphNodeSetParams, 12020, set<AnyParameters>);
SIMGPU_ENTRY(cuGraphExecKernelNodeSetParams, 10010, update<KernelV1>);
SIMGPU_ENTRY(cuGraphExecKernelNodeSetParams_v2, 12000, update<KernelV2>);
SIMGPU_ENTRY(cuGraphExecMemcpyNodeSetParams, 10020, update<Copy>);
SIMGPU_ENTRY(cuGraphExecMemsetNodeSetParams, 10020, update<Fill>);
SIMGPU_ENTRY(cuGraphExecHostNodeSetParams, 10020, update<Host>);
SIMGPU_ENTRY(cuGraphExecChildGraphNodeSetParams, 11010, update_handle<ChildGraph>);
SIMGPU_ENTRY(cuGraphExecEventRecordNodeSetEvent, 11010, update_handle<EventRecord>);
SIMGPU_ENTRY(cuGraphExecEventWaitNodeSetEvent, 11010, update_handle<EventWait>);
SIMGPU_ENTRY(cuGraphExecNodeSetParams, 12020, update<AnyParameters>);

}  // namespace simgpu
