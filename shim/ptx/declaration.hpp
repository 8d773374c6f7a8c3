#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "ptx/scanner.hpp"

namespace gpushim::ptx {

// The directives before a name, as in ".visible .global .align 8 .v2 .f32". No view has its dot.
struct Qualifiers {
  std::string_view linkage;  // "visible", "weak", "extern", "common" or empty
  std::string_view space;    // "global", "param", "reg" and so on; also "entry" and "func"
  std::string_view type;     // "u64", "texref"
  std::uint64_t vector = 1;
  std::uint64_t alignment = 0;  // 0 if none is stated
  bool managed = false;
};

// A name with its dimensions, as in "table[4][8]" or "%r<20>".
struct Declarator {
  std::string_view name;
  std::uint64_t elements = 1;  // 0 for "[]"
  bool numbered = false;       // "%r<20>"
};

Result<Qualifiers> read_qualifiers(Scanner& scanner);
Result<Declarator> read_declarator(Scanner& scanner);

// The size of "b32" or "f16x2" in bytes; 0 for a predicate or an unknown type.
std::uint64_t size_of_type(std::string_view type);

// An integer literal in any of PTX's bases.
std::optional<std::uint64_t> parse_literal(std::string_view text);

}  // namespace gpushim::ptx
