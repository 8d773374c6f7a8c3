#pragma once

#include <cstddef>

// What bounds the time and memory that any text can cost. docs/proof.md sets these against real
// libraries.
namespace gpushim::ptx {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

// Past these a module is not read.
inline constexpr std::size_t kLargestModule = 1024 * kMebibyte;
inline constexpr std::size_t kMostSymbols = std::size_t{1} << 20;
inline constexpr std::size_t kMostParameters = 32768;
inline constexpr int kDeepestNesting = 256;

// Past this a lowering fails: how much longer than its source the result may be.
inline constexpr std::size_t kMostGrowth = 256 * kMebibyte;

// Past these a kernel is refused. The longest real instruction, a wgmma, is under 4 kB.
inline constexpr std::size_t kLongestInstruction = 16384;
inline constexpr int kMostReplacements = 4096;  // that one instruction leads to
inline constexpr std::size_t kMostHelpers = 1024;
// The text that one lowering may go over in search of locks, beyond that of the functions searched.
inline constexpr std::size_t kLockSearch = 32 * kMebibyte;

}  // namespace gpushim::ptx
