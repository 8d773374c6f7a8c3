// Memory that graphs allocate and free, and the limits that it puts on them.

#include <algorithm>

#include "simgpu/driver/graph/graph.hpp"
#include "simgpu/driver/memory.hpp"

namespace simgpu {

// What a launch left unfreed outlives its graph.
GraphMemory::~GraphMemory() {
  auto* remaining = find<Allocation>(allocation);
  if (remaining != nullptr && !remaining->exists) destroy(*remaining);
}

bool has_memory_nodes(const Graph& graph) {
  return std::ranges::any_of(all_nodes_of(graph), [](const Node* node) {
    return std::holds_alternative<GraphAllocation>(node->work) ||
           std::holds_alternative<GraphFree>(node->work);
  });
}

void refuse_memory_nodes(const Graph& graph) {
  require(!has_memory_nodes(graph), CUDA_ERROR_NOT_SUPPORTED);
}

bool memory_is_in_use(const Graph& graph, const Executable* except) {
  const auto* user = find<Executable>(graph.executable);
  return user != nullptr && user != except && user->source == graph.handle &&
         has_memory_nodes(graph);
}

GraphAllocation plan_allocation(const Graph& graph, Context& context,
                                CUDA_MEM_ALLOC_NODE_PARAMS& request) {
  const CUmemPoolProps& pool = request.poolProps;
  require(graph.owner == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  require(pool.allocType == CU_MEM_ALLOCATION_TYPE_PINNED && pool.handleTypes == 0 &&
          pool.location.type == CU_MEM_LOCATION_TYPE_DEVICE && request.bytesize > 0 &&
          pool.location.id >= 0 && pool.location.id < device_count());
  if (pool.location.id != context.device || request.accessDescCount != 0) {
    not_simulated("A graph's memory on or for another device");
  }
  Allocation& allocation =
      allocate_for_program(context, Allocation::Kind::kDevice, request.bytesize);
  request.dptr = allocation.begin;
  const auto memory = std::make_shared<GraphMemory>();
  memory->allocation = allocation.handle;
  memory->parameters = request;
  memory->graph = graph.handle;
  allocation.from_graph = true;
  allocation.exists = false;
  allocation.nodes = memory;
  return {memory};
}

GraphFree plan_free(const Graph& graph, CUdeviceptr address) {
  require(graph.owner == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  Allocation& allocation = freeable(address);
  require(allocation.from_graph);
  std::shared_ptr<GraphMemory> memory = allocation.nodes.lock();
  if (memory == nullptr) {
    allocation.nodes = memory = std::make_shared<GraphMemory>();
    memory->allocation = allocation.handle;
    memory->parameters.dptr = address;
  }
  // Either the graph that allocates it frees it, or others do; and none does so twice.
  const std::set<void*>& freed_by = memory->freed_by;
  require(graph.handle == memory->graph
              ? freed_by.empty()
              : !freed_by.contains(memory->graph) && !freed_by.contains(graph.handle));
  return {memory};
}

void check_relaunch(const Executable& executable) {
  if ((executable.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0) return;
  for (const Node* node : all_nodes_of(executable.graph())) {
    const auto* work = std::get_if<GraphAllocation>(&node->work);
    require(work == nullptr || !valid<Allocation>(work->memory->allocation).exists);
  }
}

void perform(const GraphAllocation& allocation) {
  auto& memory = valid<Allocation>(allocation.memory->allocation);
  memory.exists = true;
  scribble(memory.begin, memory.size);
}

void perform(const GraphFree& freeing) {
  free_allocation(valid<Allocation>(freeing.memory->allocation));
}

}  // namespace simgpu
