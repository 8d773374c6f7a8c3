#pragma once

#include "ptx/divergence/graph.hpp"

namespace gpushim::ptx::divergence {

// Makes each input name the op whose value it reads, looking through moves, and adds the phis.
void convert_to_ssa(Program& program, const Graph& graph, Budget& budget);

}  // namespace gpushim::ptx::divergence
