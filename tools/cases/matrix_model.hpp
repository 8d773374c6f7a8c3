#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "base/version.hpp"

// What the matrix cases share: numbers of every type, a plain product, and a kernel's frame.
namespace gpushim::matrix_cases {

using Bytes = std::vector<std::uint8_t>;
using Number = long double;

int bits_of(std::string_view type);
std::uint64_t get_bits(std::span<const std::uint8_t> bytes, std::size_t bit, int count);
void put_bits(Bytes& bytes, std::size_t bit, int count, std::uint64_t value);
Number decode(std::string_view type, std::uint64_t bits);

// The types of D, A, B and C, and a modifier that changes the arithmetic.
struct Arithmetic {
  std::string d, a, b, c;
  std::string modifier;  // satfinite, and, xor, rn, rz, rm or rp
};

struct Matrix {
  int rows = 0, columns = 0;
  std::vector<std::uint64_t> cells = std::vector<std::uint64_t>(std::size_t{1} * rows * columns);

  std::uint64_t& at(int row, int column) { return cells[row * columns + column]; }
  std::uint64_t at(int row, int column) const { return cells[row * columns + column]; }
};

enum class Values {
  kOrdinary,
  kExtreme,  // huge times tiny; the integers of greatest size
  kSpecial,  // infinities, NaN and zeros among ordinary numbers; sums that overflow
};
inline constexpr Values kAllValues[] = {Values::kOrdinary, Values::kExtreme, Values::kSpecial};

struct Problem {
  Arithmetic types;
  Matrix a, b, c;
  Matrix skipped;  // if A is sparse, 1 for each of its elements that is not stored

  // What is wrong with `bits` as this element of A * B + C, or nothing.
  std::string judge(int row, int column, std::uint64_t bits) const;
};

Problem random_problem(const Arithmetic& types, int m, int n, int k, Values values,
                       std::mt19937_64& random);

// `body` may use %r0 to %r63, %d0 to %d63, %p and %h0, %h1, and finds %thread, %in and %out set.
std::string module_text(int sm, Version version, std::string_view body);
// "{%r4,%r5}".
std::string register_list(char kind, int first, int count);
// Loads or stores `count` registers, which are thread after thread at `base`.
std::string per_thread(bool load, std::string_view base, char kind, int first, int count);
// Copies `size` bytes between the shared array `tile` and `global`, between barriers.
std::string copy_tile(bool into_shared, std::string_view global, std::size_t size,
                      unsigned threads);

}  // namespace gpushim::matrix_cases
