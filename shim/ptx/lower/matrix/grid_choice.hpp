#pragma once

#include <span>
#include <string>
#include <vector>

#include "ptx/lower/matrix/product.hpp"

// Which of the mma that could run now go together.
namespace gpushim::ptx::matrix {

struct Candidate {
  int id = 0;
  std::string a, b;  // equal where the fragments are
  int b_source = 0;  // equal where one instruction loads them
};

// Ids, row by row. A row shares its A, and a column its B.
struct TileGrid {
  std::vector<int> members;
  int columns = 0;
};

// The grid with `seed` that fetches least for each product, within what registers allow.
TileGrid choose_grid(int seed, std::span<const Candidate> candidates, const Product& form);

// Whether all members are candidates, and share what they should.
bool is_grid(const TileGrid& grid, std::span<const Candidate> candidates);

}  // namespace gpushim::ptx::matrix
