#pragma once

#include <span>

#include "simgpu/driver/work.hpp"

namespace simgpu {

// Owns its nodes.
struct Graph : Object {};

struct Node : Object {
  Work work;
  std::vector<CUgraphNode> dependencies;
  std::vector<void*> arguments;  // what cuGraphKernelNodeGetParams lends out
};

Node& add_node(Graph& graph, std::span<const CUgraphNode> dependencies, Work work);

}  // namespace simgpu
