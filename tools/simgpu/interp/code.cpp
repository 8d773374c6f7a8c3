#include "interp/code.hpp"

namespace simgpu::interp {

std::vector<u32> successors(const std::vector<Instruction>& code, u32 at) {
  std::vector<u32> result = code[at].targets;
  if (code[at].falls_through || code[at].guard) result.push_back(at + 1);
  return result;
}

FlowGraph flow_graph(const std::vector<Instruction>& code) {
  FlowGraph graph(code.size());
  for (u32 at = 0; at < code.size(); ++at) graph[at] = successors(code, at);
  return graph;
}

}  // namespace simgpu::interp
