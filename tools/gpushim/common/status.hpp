#pragma once

#include <cstdio>

#include "base/result.hpp"
#include "base/text.hpp"

namespace gpushim::command {

inline constexpr int kFine = 0;
inline constexpr int kFailed = 1;    // something would fail, or did
inline constexpr int kUnusable = 2;  // wrong usage, or unreadable input

// Prints the error, and returns kUnusable.
inline int give_up(const Error& error) {
  std::fprintf(stderr, "gpushim: %s\n", printable(error.message).c_str());
  return kUnusable;
}

}  // namespace gpushim::command
