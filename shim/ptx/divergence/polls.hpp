#pragma once

#include <vector>

#include "ptx/divergence/conditions.hpp"

namespace gpushim::ptx::divergence {

// A read of what other threads write, which decides whether a loop goes on.
struct Poll {
  Id op;
  Id loop;
  bool moves;  // to another address, as a search does
};

// Leaves out loops that retry a compare-and-swap only because another thread has got ahead.
std::vector<Poll> find_polls(const Kernel& kernel, Budget& budget);

}  // namespace gpushim::ptx::divergence
