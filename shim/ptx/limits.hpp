#pragma once

#include <cstddef>
#include <cstdint>

// What bounds the time and memory that any text can cost. docs/internals/proof.md sets these
// against real libraries.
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
// For the check of a kernel's warps before sm_70. A step is about the work of reading a byte. One
// kernel may take all the steps, and each kernel's text earns some back for the next.
inline constexpr std::size_t kMostInlinedOps = std::size_t{1} << 21;
inline constexpr std::int64_t kLockstepSteps = std::int64_t{1} << 28;
inline constexpr std::int64_t kLockstepStepsPerByte = 256;

}  // namespace gpushim::ptx
