#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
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

// The fields that every event starts with, for this thread and moment. Making one takes no lock,
// and as a rule no system call or allocation.
class Heading {
 public:
  static constexpr std::size_t kLongest = 256;

  Heading();
  // Writes `{"schema":1,...,"thread":7,`, as put() does.
  char* put_at(char* out, std::string_view event, std::uint64_t id) const;

 private:
  std::array<char, kLongest / 2> after_id_;
  std::size_t size_;
};

}  // namespace gpushim::trace
