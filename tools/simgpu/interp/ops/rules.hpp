#pragma once

#include <span>
#include <string_view>

#include "interp/decoder.hpp"

namespace simgpu::interp {

struct Rule {
  std::string_view opcodes;  // separated by spaces
  void (*decode)(Decoder&);
  // If set, the rule is for instructions with one of these modifiers, and goes before one without.
  std::string_view only_with;
};
using Rules = std::span<const Rule>;

// Throws BadPtx if there is none.
const Rule& find_rule(const Decoder& decoder);

// One for each family of instructions, in the file of that name.
Rules async_copy_rules();
Rules atomic_rules();
Rules barrier_rules();
Rules bit_rules();
Rules compare_rules();
Rules control_rules();
Rules convert_rules();
Rules float_rules();
Rules integer_rules();
Rules matrix_move_rules();
Rules mbarrier_rules();
Rules memory_rules();
Rules mma_rules();
Rules move_rules();
Rules video_rules();
Rules warp_rules();
Rules wmma_rules();

constexpr std::string_view kScopes = "cta cluster gpu sys";
constexpr std::string_view kSharedSpaces = "shared shared::cta shared::cluster";

}  // namespace simgpu::interp
