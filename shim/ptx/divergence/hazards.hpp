#pragma once

#include <optional>

#include "ptx/divergence/polls.hpp"
#include "ptx/divergence/splits.hpp"

// What works from sm_70 on, and goes wrong in a warp that runs one side of a branch at a time. Both
// checks take it that the kernel does not hang on the GPU that it was written for.
namespace gpushim::ptx::divergence {

struct Hazard {
  Id op;     // that lanes run apart from the rest
  Id other;  // that the rest would have had to run first
  Id split;  // the block whose branch parts them
};

// A warp-level instruction or barrier whose members would meet it from somewhere else, or
// a barrier that would wait for lanes to store something and exit.
std::optional<Hazard> find_split_meeting(const Analysis& analysis, const std::vector<Id>& splits);

// A read that a loop repeats until it sees a write that is left to the lanes which it holds up.
std::optional<Hazard> find_wait_within_warp(const Analysis& analysis, const std::vector<Id>& splits,
                                            const std::vector<Poll>& polls);

}  // namespace gpushim::ptx::divergence
