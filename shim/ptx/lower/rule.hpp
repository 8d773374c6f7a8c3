#pragma once

#include <span>
#include <string_view>

#include "ptx/instruction.hpp"
#include "ptx/lower/dialect.hpp"
#include "ptx/lower/emitter.hpp"

namespace gpushim::ptx {

// One row of a family's table. The first row that matches an instruction, and whose `needs` the
// output does not meet, replaces it. The replacement is lowered in turn, so a row need only remove
// the one feature that it is about.
struct Rule {
  // Terms separated by spaces, each a list of choices as for one_of. The first is the instruction's
  // name. The others are
  //   rn|rz       a modifier that it has
  //   f32.bf16    modifiers that it has one after the other
  //   !ftz|sat    modifiers that it lacks
  //   %clusterid* a special register among its operands
  //   =4          the number of its operands
  std::string_view pattern;
  Needs needs;
  void (*rewrite)(const Instruction& in, Emitter& out) = nullptr;
  // Without `rewrite`: why a kernel with this instruction is refused.
  std::string_view refusal;
};

using Rules = std::span<const Rule>;

// The families, each in the file of its name. rulebook.cpp has their order.
Rules arithmetic_rules();
Rules atomic_rules();
Rules compare_rules();
Rules convert_rules();
Rules hint_rules();
Rules integer_rules();
Rules matrix_rules();
Rules mbarrier_rules();
Rules memory_rules();
Rules minifloat_rules();
Rules order_rules();
Rules refusal_rules();
Rules warp_rules();

}  // namespace gpushim::ptx
