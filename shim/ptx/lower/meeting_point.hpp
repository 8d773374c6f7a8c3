#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpushim::ptx {

// Rewrites a kernel's body so that its lanes can meet from different places, as they can from sm_70
// on, in a warp that runs one side of a branch at a time. The body becomes a loop with one meeting
// point. Lanes go there in place of each warp-level instruction, barrier and return; those whose
// members have all come for the same thing carry it out, and go back to where they were.
//
// Nothing, if the body has a matrix instruction, or has such an instruction in a scope with labels.
// The functions that it calls must have none.
std::optional<std::string> with_one_meeting_point(std::string_view body);

}  // namespace gpushim::ptx
