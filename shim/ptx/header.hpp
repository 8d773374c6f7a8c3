#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/arch.hpp"
#include "base/result.hpp"
#include "base/version.hpp"

namespace gpushim::ptx {

// The two directives that every PTX module starts with.
struct Header {
  Version version;
  Arch target;
  // The operands as they stand in the text that was read.
  std::string_view version_text;
  std::string_view target_text;
};

// Reads no further than the header, so the first few kilobytes of a module are enough.
Result<Header> read_header(std::string_view text);

// `text`, which `header` was read from, with another .version. Line numbers stay the same.
std::string with_version(std::string_view text, const Header& header, Version version);

}  // namespace gpushim::ptx
