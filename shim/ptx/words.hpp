#pragma once

#include <algorithm>
#include <string_view>

namespace gpushim::ptx {

// Whether `test` holds for one of the pieces of `list`.
template <typename Test>
constexpr bool any_piece(std::string_view list, char separator, Test test) {
  while (!list.empty()) {
    // Pieces are too short for memchr to pay.
    std::size_t end = 0;
    while (end < list.size() && list[end] != separator) ++end;
    if (end > 0 && test(list.substr(0, end))) return true;
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return false;
}

// Whether `word` is among choices such as "ld|st|L2::evict_*". A final * stands for any ending.
constexpr bool one_of(std::string_view word, std::string_view choices) {
  return any_piece(choices, '|', [&](std::string_view choice) {
    if (choice[0] != '*' && !word.starts_with(choice[0])) return false;
    return choice.ends_with('*') ? word.starts_with(choice.substr(0, choice.size() - 1))
                                 : word == choice;
  });
}

}  // namespace gpushim::ptx
