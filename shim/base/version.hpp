#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace gpushim {

// A CUDA release or a PTX ISA version.
struct Version {
  int major = 0;
  int minor = 0;

  friend auto operator<=>(const Version&, const Version&) = default;

  // From the number that cuDriverGetVersion gives, such as 12040.
  static constexpr Version from_cuda(int number) { return {number / 1000, number % 1000 / 10}; }

  // From "12.4".
  static std::optional<Version> parse(std::string_view text) {
    const std::size_t dot = text.find('.');
    if (dot == std::string_view::npos) return std::nullopt;
    const auto major = parse_number<unsigned short>(text.substr(0, dot));
    const auto minor = parse_number<unsigned short>(text.substr(dot + 1));
    if (!major || !minor) return std::nullopt;
    return Version{*major, *minor};
  }

  std::string text() const { return fmt::format("{}.{}", major, minor); }
};

}  // namespace gpushim
