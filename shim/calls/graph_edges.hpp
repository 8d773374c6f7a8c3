#pragma once

#include <array>
#include <vector>

#include "api/call.hpp"

// A programmatic edge lets a kernel start early, trusting its griddepcontrol.wait. Once any kernel
// has lost that wait, every such edge is made a full one: no program may count on the overlap.
namespace gpushim::calls {

// A CUgraphEdgeData, which is newer than some toolkits that build this.
using EdgeData = std::array<unsigned char, 8>;

// While it lives, a call that adds or removes edges has full ones in place of programmatic ones.
class FullEdges {
 public:
  explicit FullEdges(api::Call& call);
  ~FullEdges();
  FullEdges(const FullEdges&) = delete;
  FullEdges& operator=(const FullEdges&) = delete;

 private:
  api::Call& call_;
  const void* given_;
  std::vector<EdgeData> edges_;
};

// Whether the call gives new parameters to a node that has a programmatic edge from earlier.
bool sets_early_node(const api::Call& call);

std::uint64_t add_dependencies(api::Call& call);
std::uint64_t remove_dependencies(api::Call& call);
std::uint64_t end_capture(api::Call& call);

}  // namespace gpushim::calls
