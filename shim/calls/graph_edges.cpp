#include "calls/graph_edges.hpp"

#include <algorithm>

#include "explain/failure.hpp"
#include "modules/registry.hpp"
#include "real/driver.hpp"
#include "real/memory.hpp"

namespace gpushim::calls {
namespace {

// Both are the same in cuGraphAddNode and in the calls that add and remove dependencies.
constexpr int kEdgeDataSlot = 3;
constexpr int kEdgeCountSlot = 4;

bool is_programmatic(const EdgeData& edge) { return edge[2] == 1; }

bool takes_edge_data(const api::Call& call) {
  const std::string_view name = call.function().name();
  return name.starts_with("cuGraphAddNode_v") || name.ends_with("Dependencies_v2");
}

int make_edges_full(CUgraph graph) {
  std::size_t count = 0;
  // A driver without this function has no such edges.
  if (real::driver_symbol("cuGraphGetEdges_v2") == nullptr) return 0;
  int status = real::driver("cuGraphGetEdges_v2", graph, nullptr, nullptr, nullptr, &count);
  if (status != 0 || count == 0) return status;
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<EdgeData> data(count);
  status = real::driver("cuGraphGetEdges_v2", graph, from.data(), to.data(), data.data(), &count);
  for (std::size_t i = 0; i < count && status == 0; ++i) {
    if (!is_programmatic(data[i])) continue;
    const auto change = [&](const char* name, const EdgeData* edge) {
      return real::driver(name, graph, &from[i], &to[i], edge, std::size_t{1});
    };
    status = change("cuGraphRemoveDependencies_v2", &data[i]);
    if (status == 0) status = change("cuGraphAddDependencies_v2", nullptr);
  }
  return status;
}

}  // namespace

FullEdges::FullEdges(api::Call& call) : call_(call), given_(call.get<const void*>(kEdgeDataSlot)) {
  if (!modules::any_wait_removed || !takes_edge_data(call)) return;
  const auto count = call.get<std::size_t>(kEdgeCountSlot);
  if (count == 0 ||
      real::readable(given_, count * sizeof(EdgeData)).size() / sizeof(EdgeData) != count)
    return;
  const auto* first = static_cast<const EdgeData*>(given_);
  edges_.assign(first, first + count);
  std::ranges::replace_if(edges_, is_programmatic, EdgeData{});
  call.set(kEdgeDataSlot, edges_.data());
}

FullEdges::~FullEdges() { call_.set(kEdgeDataSlot, given_); }

bool sets_early_node(const api::Call& call) {
  const std::string_view name = call.function().name();
  if (name.find("NodeSetParams") == name.npos) return false;
  const auto ask = [&](CUgraphNode* nodes, EdgeData* data, std::size_t& count) {
    auto* node = call.get<CUgraphNode>(name.starts_with("cuGraphExec") ? 1 : 0);
    return real::driver("cuGraphNodeGetDependencies_v2", node, nodes, data, &count) == 0;
  };
  std::size_t count = 0;
  if (!ask(nullptr, nullptr, count) || count == 0) return false;
  std::vector<CUgraphNode> nodes(count);
  std::vector<EdgeData> data(count);
  return !ask(nodes.data(), data.data(), count) || std::ranges::any_of(data, is_programmatic);
}

std::uint64_t add_dependencies(api::Call& call) {
  const FullEdges edges(call);
  return explain::checked(call, call.invoke());
}

// The driver wants an edge named as it is, and this one may be from before or after the change.
std::uint64_t remove_dependencies(api::Call& call) {
  const int status = call.invoke();
  return status != 0 && modules::any_wait_removed ? add_dependencies(call)
                                                  : explain::checked(call, status);
}

// A capture may have been told of an edge before the kernel that follows it was loaded.
std::uint64_t end_capture(api::Call& call) {
  int status = call.invoke();
  const CUgraph* graph = call.get<const CUgraph*>(1);
  if (status == 0 && modules::any_wait_removed && graph != nullptr && *graph != nullptr)
    status = make_edges_full(*graph);
  return explain::checked(call, status);
}

}  // namespace gpushim::calls
