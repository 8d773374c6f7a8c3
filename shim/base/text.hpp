#pragma once

#include <fmt/format.h>  // IWYU pragma: export

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpushim {

// The number that `text` is, all of it.
template <std::integral T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the end is passed too.
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

inline std::string hex(std::uint64_t value) { return fmt::format("{:#x}", value); }
std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
// The non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// Valid while `words` is not changed.
std::vector<const char*> pointers_to(const std::vector<std::string>& words);
std::string_view first_line(std::string_view text);
std::string_view file_name(std::string_view path);
inline std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/')));
}
// `text` with control characters and bytes that are not UTF-8 written as \xNN, for a terminal.
std::string printable(std::string_view text);
// The C++ name behind a mangled one; any other name as it is.
std::string demangle(const std::string& name);

}  // namespace gpushim
