#pragma once

#include "cases/recipe.hpp"

// What every generated module has: its registers, its memory, and the text around the statements.
namespace gpushim::mixed {

// 64 bytes for each thread, then their halves, then what all update.
inline constexpr std::size_t kOutputBytes = 64 * cases::kThreads + 256 + 64;

struct Pool {
  std::string_view stem;
  std::string_view type;
  int bits;
  int count;
};

// Null unless `name` is a register with a value, such as %r3.
const Pool* pool_of(std::string_view name);
std::string load_register(std::string_view name, std::size_t offset);
// Mixes it into %sum.
std::string hash_register(std::string_view name);

// The module up to the statements of its one device function, in which %m1 has the caller's lanes.
std::string function_start();
std::string call(std::string_view mask);
std::string kernel_start();
// Starts with the label `finish`, and has that many mma which nothing reaches.
std::string kernel_end(int idle_products);

cases::Bytes random_input(cases::Random& random);

}  // namespace gpushim::mixed
