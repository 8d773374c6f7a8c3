#pragma once

#include <string>
#include <string_view>

namespace gpushim::ptx {

inline constexpr std::string_view kScratchStem = "%g";

// A replacement whose scratch names have become PTX names.
struct NamedScratch {
  std::string declarations;
  std::string text;
};

// A start for scratch names, such as "%g0", that hides no name in `statement`.
std::string scratch_prefix(std::string_view statement);

// Turns each "#r_name" into `prefix` + "r_name".
NamedScratch name_scratch(std::string_view text, std::string_view prefix);

// The width of a scratch register, named or not yet; otherwise 0.
int scratch_bits(std::string_view name);
// The letter of scratch registers that have this width, or 0.
char scratch_kind(int bits);

// The letters, digits and underscores that `text` starts with.
std::string_view leading_name(std::string_view text);

}  // namespace gpushim::ptx
