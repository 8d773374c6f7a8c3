// write_kernels FOLDER SM writes the PTX of the GEMM kernels for a GPU: every load, store and
// activation at least once, and the epilogues that need the most registers on the tiles that have
// the fewest to spare.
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

// How A and B lie: `pad` elements follow each column.
struct Layout {
  const char* name;
  bool a_along_k, b_along_k;
  int pad;
};

constexpr Layout kLayouts[] = {
    {"tn", true, true, 0}, {"nt", false, false, 0}, {"odd", true, true, 1}, {"nn", false, true, 1}};

Gemm problem(const Variant& variant, const Layout& layout, std::int64_t size, std::int64_t n) {
  Gemm gemm = scaled_by({.type = variant.scalars}, {.type = variant.scalars});
  gemm.m = gemm.k = size;
  gemm.n = n;
  gemm.a = dense(0, variant.a, size + layout.pad, 0);
  gemm.b = dense(0, variant.b, size + layout.pad, 0);
  if (layout.a_along_k) gemm.a = gemm.a.transposed();
  if (!layout.b_along_k) gemm.b = gemm.b.transposed();
  gemm.c.type = variant.c;
  gemm.d.type = variant.d;
  gemm.sum = variant.sum;
  gemm.activation = variant.activation;
  if (variant.activation != Activation::kNone) gemm.bias.address = 1;
  return gemm;
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  const int sm = std::stoi(words[2]);
  const Hardware hardware{sm, 1, sm >= 70};
  const auto write = [&](const char* kind, const std::string& name, const Kernel& kernel) {
    std::ofstream(fmt::format("{}/{}_{}.ptx", words[1], kind, name)) << ptx_of(kernel);
  };
  for (const Variant& variant : kVariants) {
    for (const Layout& layout : kLayouts) {
      const auto multiply = [&](const char* kind, std::int64_t size, std::int64_t n) {
        write(kind, fmt::format("{}_{}", variant.name, layout.name),
              multiply_kernel(problem(variant, layout, size, n), hardware, false));
      };
      multiply("large", 4096, 4096);
      multiply("small", 16, 16);
      multiply("thin", 4096, 4);
      multiply("vector", 4096, 1);
    }
    const Gemm small = problem(variant, kLayouts[0], 8, 8);
    write("finish", variant.name, finish_kernel({small}));
    write("parts", variant.name, finish_kernel({small, 2}));
    write("copy", variant.name,
          copy_kernel(variant.a, is_fp8(variant.a)     ? kF16
                                 : variant.sum == kI32 ? kI8
                                                       : variant.sum));
  }
}
