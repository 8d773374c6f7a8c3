#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

namespace gpushim::trace {

// These write at `out`, where the caller has left room, and give the end of what they wrote.
inline char* put(char* out, std::string_view text) {
  return std::copy(text.begin(), text.end(), out);
}

inline constexpr std::size_t kLongestNumber = 24;

template <std::integral T>
char* put(char* out, T number, int base = 10) {
  return std::to_chars(out, out + kLongestNumber, number, base).ptr;
}

// The fields that every event starts with, made with no system call or allocation.
class Heading {
 public:
  // `{"schema":1,...,"thread":7,`, valid until the next call.
  std::string_view of(std::string_view event, std::uint64_t id);

 private:
  std::time_t second_ = -1;
  std::string second_text_;
  std::array<char, 256> text_{};
};

}  // namespace gpushim::trace
