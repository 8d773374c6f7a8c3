#pragma once

#include "interp/code.hpp"

// Before sm_70 a warp has one program counter, and ptxas chooses where its lanes reconverge.
namespace simgpu::interp {

constexpr int kFirstIndependentSm = 70;

// Ranks instructions so that running the lowest-ranked lanes first, and never giving way, does what
// the reconvergence stack of such a GPU does. It differs from order.hpp's plain order in that
//  - of a branch's sides, one that waits for memory to change runs first, since a GPU may do so;
//  - a loop's break that has code of its own runs it in that iteration;
//  - loops that share their head are nested.
void rank_for_lockstep(std::vector<Instruction>& instructions);

}  // namespace simgpu::interp
