#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/lower/matrix/straight_line.hpp"

namespace gpushim::ptx::matrix {

// Finds the ldmatrix whose addresses differ by a constant. Compilers give each its own register,
// but one shuffle of an address then serves them all.
class Addresses {
 public:
  Addresses(std::string_view head, std::string_view body);

  // Sets `base` and `offset` in the line's ldmatrix. It must see each line, in the text's order.
  void follow(std::vector<Node>& line);

 private:
  // Some unknown values and a constant, added up.
  struct Sum {
    std::vector<int> terms;  // sorted
    std::uint64_t constant = 0;
  };

  Sum value_of(std::string_view operand);
  std::optional<Sum> result_of(const Statement& statement);
  void locate(Node& load);

  std::unordered_map<std::string_view, int> writes_;
  std::unordered_map<std::string_view, Sum> here_;     // at this point of the line
  std::unordered_map<std::string_view, Sum> lasting_;  // of registers that are written once
  std::map<std::vector<int>, int> bases_;
  int terms_ = 0;
};

}  // namespace gpushim::ptx::matrix
