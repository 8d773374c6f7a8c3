#pragma once

#include <cstdint>
#include <optional>

#include "blas/request.hpp"
#include "processor/layout.h"

// Which step served each refused shape. No function here takes a lock or allocates.
namespace gpushim::blas {

// A wrapper looks up a call's m, n and k here, and turns off to its handler only on a hit.
constexpr std::uint32_t filter_slot(std::uint32_t m, std::uint32_t n, std::uint32_t k) {
  constexpr std::uint32_t kBy = FILTER_MULTIPLIER;
  return ((m * kBy + n) * kBy + k) * kBy >> (32 - FILTER_BITS);
}

// A hash of everything on which cuBLAS's answer depends. A collision sends a healthy call to a
// fallback, which checks it as it does any other.
struct Shape {
  std::optional<std::uint32_t> slot;  // a matmul has none, as its descriptors hide its sizes
  std::uint64_t hash = 0;

  void add(std::uint64_t word);
  void add_alignment_of(std::uint64_t address);
};

// For the thread's context. When the table is full, a shape is refused and repaired at each call.
void remember(const Shape& shape, Step step);
std::optional<Step> recall(const Shape& shape);

// For a call that the filter diverted in vain. Telling it from a refused one of the same sizes
// would cost it thirty times the healthy path, so from now on cuBLAS is asked first for both.
void stop_diverting(const Shape& shape);

// From now on the wrapper of cublasLtMatmul looks for the placeholder algorithm.
void watch_matmuls();
bool is_watching_matmuls();

}  // namespace gpushim::blas
