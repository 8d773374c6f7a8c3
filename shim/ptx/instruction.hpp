#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/scanner.hpp"

namespace gpushim::ptx {

// An instruction taken apart, with no space or comment left in any piece. `choices` below are
// written as for one_of: "rn|rz", "L2::*".
struct Instruction {
  std::string opcode;                 // "ld.global.v2.f32"
  std::vector<std::string> operands;  // "{%f1,%f2}", "[%rd1+8]", "%r1|%p1"

  static Instruction parse(const Statement& statement);

  // "ld".
  std::string_view name() const;
  // {"global", "v2", "f32"}.
  std::vector<std::string_view> modifiers() const;
  // The first modifier among `choices`, or nothing.
  std::string_view find(std::string_view choices) const;
  bool has(std::string_view choices) const { return !find(choices).empty(); }
  // find(choices) with its dot, or nothing: ready to be put in an opcode.
  std::string dotted(std::string_view choices) const;
  // The modifiers that are data types, in order.
  std::vector<std::string_view> types() const;
  // The last of types(), or nothing.
  std::string_view type() const;

  // A copy in which the modifiers among `choices` have become `replacement`, or are gone.
  Instruction with(std::string_view choices, std::string_view replacement) const;
  Instruction without(std::string_view choices) const { return with(choices, ""); }
  // With its semicolon.
  std::string text() const;
};

// The pieces of "a, {b, c}, [d]" between its outermost commas, without space or comments.
std::vector<std::string> split_operands(std::string_view text);

// "[%rd1+8]" moved on by `bytes`.
std::string offset_address(std::string_view address, int bytes);

// The names in an operand or a list of them.
std::vector<std::string_view> identifiers_in(std::string_view text);

}  // namespace gpushim::ptx
