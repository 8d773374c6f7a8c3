#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "matrix_model.hpp"

// Every form of matrix instruction in a small kernel, with a judge written from the PTX manual.
// The cases know nothing of what runs them: an interpreter or a GPU, natively or lowered.
namespace gpushim::matrix_cases {

struct Case {
  std::string name;
  int native_sm = 0;  // the lowest that has the instruction
  std::string ptx;    // a module with the kernel run(const void* in, void* out), for one block
  unsigned block_size = 0;
  Bytes input;  // both buffers must be aligned to 256 bytes
  std::size_t output_size = 0;
  // What is wrong with the output, or nothing.
  std::function<std::string(std::span<const std::uint8_t>)> check;
};

std::vector<Case> move_cases();  // ldmatrix, stmatrix and movmatrix
std::vector<Case> mma_cases();   // dense and sparse
std::vector<Case> grid_cases();  // many mma that share their factors
std::vector<Case> wmma_cases();
std::vector<Case> all_cases();
// Not among those, because ptxas takes it for no plain target: it can only be run lowered.
Case sparse_fp8_to_f16_case();

}  // namespace gpushim::matrix_cases
