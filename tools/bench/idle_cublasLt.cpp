// It refuses every heuristic, and all algorithms but one. Its descriptors are those of a plain
// product of f32 squares.
#include <array>
#include <cstring>

#include "idle.hpp"

namespace {

template <std::size_t kCount>
int answer(const std::array<std::int64_t, kCount>& values, std::size_t attribute, void* result,
           std::size_t size) {
  if (attribute >= kCount) return kNotSupported;
  std::memcpy(result, &values[attribute], size);
  return 0;
}

}  // namespace

int cublasLtMatmul(void*, const void*, const void*, const void*, const void*, const void*,
                   const void*, const void*, const void*, const void*, void*, const void*,
                   const Algorithm* algorithm, void*, std::size_t, void*) {
  return algorithm == nullptr || algorithm->front() == kGoodAlgorithm.front() ? 0 : kNotSupported;
}

int cublasLtMatmulAlgoGetHeuristic(void*, const void*, const void*, const void*, const void*,
                                   const void*, const void*, int, Suggestion*, int*) {
  return kNotSupported;
}

extern "C" {

int cublasLtMatmulDescGetAttribute(const void*, int attribute, void* result, std::size_t size,
                                   std::size_t*) {
  return answer<8>({68, 0, 0, 0, 0, 0, 2, 1}, attribute, result, size);
}

int cublasLtMatrixLayoutGetAttribute(const std::int64_t* side, int attribute, void* result,
                                     std::size_t size, std::size_t*) {
  return answer<7>({0, 0, *side, *side, *side, 1, 0}, attribute, result, size);
}
}
