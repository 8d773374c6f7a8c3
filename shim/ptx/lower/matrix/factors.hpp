#pragma once

#include <string>
#include <vector>

#include "ptx/lower/matrix/product.hpp"

// Several mma as one product: each of some fragments of A times each of some of B. A lane then
// fetches an element from its neighbours once for a whole row or column of results.
namespace gpushim::ptx::matrix {

// A fragment of A or B.
struct Factor {
  Fragment registers;
  // If `rows` is set, `registers` are not: an ldmatrix would have filled them.
  std::optional<Rows> rows;
  std::vector<int> matrices;  // which of its matrices each register stands for

  // One of `registers`, or what it would hold.
  std::string word(int index, Emitter& out) const;
  bool operator==(const Factor&) const = default;
};

struct Factors {
  std::vector<Factor> a, b;

  bool operator==(const Factors&) const = default;
};

}  // namespace gpushim::ptx::matrix
