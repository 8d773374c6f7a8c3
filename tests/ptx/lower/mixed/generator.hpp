#pragma once

#include "cases/recipe.hpp"

namespace gpushim::mixed {

// A piece of a module's text. The module stays valid without those that are statements.
struct Piece {
  std::string text;
  bool is_statement = false;
};

struct Kernel {
  std::vector<Piece> pieces;
  cases::Case launch;  // without text or judge
  int lowest_sm = 50;

  std::string text() const;
};

// Random statements of every family in random branches, loops and calls, under guards and with
// early exits. Each thread hashes every register that a statement names, and stores the hash.
Kernel generate(std::uint64_t seed);

}  // namespace gpushim::mixed
