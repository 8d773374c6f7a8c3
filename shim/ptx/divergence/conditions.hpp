#pragma once

#include <optional>
#include <vector>

#include "ptx/divergence/uniformity.hpp"

namespace gpushim::ptx::divergence {

// That a comparison holds or fails, or with kOther that `left` is true or false.
struct Fact {
  Code code;
  Id left;
  Id right;
  bool holds;

  bool operator==(const Fact&) const = default;
};
using Facts = std::vector<Fact>;

// What follows from a value being true or false, through the conversions and short circuits that
// compilers put around a comparison.
Facts facts_of(const Program& program, Id value, bool truth);
// What the lanes know that take a block's first or second way out.
Facts facts_on_side(const Program& program, Id block, std::size_t side);
// What they know by the way that they came to a block, within the present iteration of `loop`.
Facts facts_in_block(const Kernel& kernel, Id block, Id loop, Budget& budget);
bool contradict(const Facts& a, const Facts& b);

// The value before any changes of its width.
Id unconverted(const Program& program, Id value);

}  // namespace gpushim::ptx::divergence
