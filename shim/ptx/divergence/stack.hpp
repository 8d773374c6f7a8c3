#pragma once

#include "ptx/divergence/graph.hpp"

namespace gpushim::ptx::divergence {

// Makes registers of the words of a thread's stack and of call arguments, through which a -G build
// passes its values. A variable that is indexed, or whose address is lost from sight, reads as a
// value that differs between lanes and depends on all that was stored in such variables.
void promote_stack(Program& program, const Graph& graph, Budget& budget);

}  // namespace gpushim::ptx::divergence
