#pragma once

#include <optional>
#include <string_view>

#include "base/bytes.hpp"

// The program's memory, read without trusting its pointers: a failing call may have bad ones.
namespace gpushim::real {

// As much of the `wanted` bytes at `address` as can be read.
Bytes readable(const void* address, std::size_t wanted);

// The string at `address`, cut at `limit` or at unreadable memory. Empty for a bad pointer.
std::string_view readable_string(const void* address, std::size_t limit);

template <typename T>
std::optional<T> peek(const void* address) {
  return readable(address, sizeof(T)).template read<T>(0);  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace gpushim::real
