#pragma once

#include <vector>

#include "interp/code.hpp"

namespace simgpu::interp {

// Ranks instructions so that each comes after all that can lead to it, loops aside, and a loop's
// exits come after the whole loop. Running the lowest-ranked lanes first then reconverges a warp
// where its paths join, however the compiler laid the blocks out. Lanes that go round a loop again
// take its head's `rank_on_repeat`, which makes them wait for the rest of the iteration. Of a
// branch's sides, the last in `graph` comes first.
void rank_instructions(std::vector<Instruction>& instructions, const FlowGraph& graph);

}  // namespace simgpu::interp
