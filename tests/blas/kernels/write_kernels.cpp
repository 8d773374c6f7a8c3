// Writes the PTX of the GEMM kernels into a folder: every load, store and activation at least once,
// and the epilogues that need the most registers on the tiles that have the fewest to spare.
#include <fstream>

#include "base/text.hpp"
#include "blas/kernels/bodies.hpp"

using namespace gpushim::blas;
using enum Type;

namespace {

struct Variant {
  const char* name;
  Type a, b, c, d, sum, scalars;
  Activation activation = Activation::kNone;
};

constexpr Variant kVariants[] = {
    {"f32", kF32, kF32, kF32, kF32, kF32, kF32},
    {"f16", kF16, kF16, kF16, kF16, kF32, kF16, Activation::kRelu},
    {"int8", kI8, kI8, kI32, kI32, kI32, kI32},
    {"int8_scaled", kI8, kI8, kI8, kI8, kI32, kF32, Activation::kRelu},
    {"fp8", kE4m3, kE5m2, kBf16, kE4m3, kF32, kF32, Activation::kGelu},
    {"bf16", kBf16, kBf16, kBf16, kBf16, kF32, kF32, Activation::kGelu},
    {"f64", kF64, kF64, kF64, kF64, kF64, kF64, Activation::kGelu},
};

Gemm problem(const Variant& variant, std::int64_t size) {
  Gemm gemm = scaled_by({.type = variant.scalars}, {.type = variant.scalars});
  gemm.m = gemm.n = gemm.k = size;
  gemm.a.type = variant.a;
  gemm.b.type = variant.b;
  gemm.c.type = variant.c;
  gemm.d.type = variant.d;
  gemm.sum = variant.sum;
  gemm.activation = variant.activation;
  if (variant.activation != Activation::kNone) gemm.bias.address = 1;
  return gemm;
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) return 2;
  const auto write = [&](const char* kind, const char* name, const Kernel& kernel) {
    std::ofstream(fmt::format("{}/{}_{}.ptx", words[1], kind, name)) << ptx_of(kernel);
  };
  for (const Variant& variant : kVariants) {
    write("large", variant.name, multiply_kernel(problem(variant, 4096)));
    write("small", variant.name, multiply_kernel(problem(variant, 8)));
    write("finish", variant.name, finish_kernel(problem(variant, 8)));
    write("copy", variant.name,
          copy_kernel(variant.a, is_fp8(variant.a)     ? kF16
                                 : variant.sum == kI32 ? kI8
                                                       : variant.sum));
  }
}
