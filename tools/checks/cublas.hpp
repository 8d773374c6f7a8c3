#pragma once

#include <string>

#include "checks/check.hpp"
#include "checks/cuda.hpp"

// One GEMM through cuBLAS, as a program makes it: C = 2 A' B - C.
namespace gpushim::checks {

struct Product {
  enum class Entry { kGemmEx, kStridedBatched, kLtMatmul };

  std::string_view input;  // PTX's name for the type of A and B, such as "bf16"
  std::string_view output;
  int m = 0, n = 0, k = 0;
  Entry entry = Entry::kGemmEx;
  bool transposes_a = true;
  int padding = 0;  // of A's leading dimension

  std::string text() const;
};

// cuBLAS's status was not 0.
struct CublasError : std::runtime_error {
  CublasError(const char* function, int code);
  bool is_refusal() const;

  int status;
};

// The process that sends every GEMM to this fallback.
Process forcing(std::string_view method);

// Throws Skipped if the machine has no cuBLAS, and WrongResult if an element is wrong.
void expect_right_product(const Product& product, const Machine& machine, bool as_graph = false);
double time_product(const Product& product, const Machine& machine);

}  // namespace gpushim::checks
