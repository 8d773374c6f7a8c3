#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/divergence/builder.hpp"
#include "ptx/scanner.hpp"

namespace gpushim::ptx::divergence {

// The pieces of a list between its outermost commas. Unlike split_operands, they are views.
std::vector<std::string_view> pieces_of(std::string_view list);

// Turns the instructions that neither jump nor call into ops.
class InstructionReader {
 public:
  struct Reading;
  // What an opcode comes to.
  struct Form {
    Op op;
    void (*read)(const Reading&);
    std::string_view comparison;
    int result_bits;
  };

  // It ignores the guard.
  void read(const Statement& statement, Builder& out);

 private:
  std::unordered_map<std::string_view, Form> forms_;
};

}  // namespace gpushim::ptx::divergence
