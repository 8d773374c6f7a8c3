#pragma once

#include <string>
#include <string_view>

namespace gpushim::ptx::matrix {

// A kernel's body, with .uni on the branches at which a warp cannot divide: one side must come to
// an mma, which takes the whole warp, and the other never can. Where ptxas doubts that a warp is
// together, it gives each shuffle a second path, and moves none out of a loop.
std::string with_uniform_branches(std::string_view body);

}  // namespace gpushim::ptx::matrix
