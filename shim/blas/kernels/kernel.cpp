#include "blas/kernels/kernel.hpp"

#include <algorithm>

namespace gpushim::blas {
namespace {

constexpr int kSmallTile = 32;
constexpr int kMiddleTile = 64;
constexpr int kLargeTile = 128;
// With fewer large tiles than this, most of a GPU would stand idle.
constexpr double kEnoughTiles = 16;

Kernel with_epilogue(Kernel::Kind kind, int tile, const Gemm& gemm) {
  return {.kind = kind,
          .tile = tile,
          .c = gemm.c.type,
          .d = gemm.d.type,
          .sum = gemm.sum,
          .scalars = gemm.alpha.type,
          .bias = gemm.bias.type,
          .scales_or_bias = gemm.has_scales_or_bias(),
          .activation = gemm.activation};
}

}  // namespace

const char* Kernel::name() const {
  if (kind == Kind::kCopy) return "gpushim_gemm_copy";
  return kind == Kind::kFinish ? "gpushim_gemm_finish" : "gpushim_gemm_multiply";
}

int Kernel::threads() const { return kind == Kind::kMultiply && tile == kSmallTile ? 64 : 256; }

Kernel multiply_kernel(const Gemm& gemm) {
  const int large = gemm.sum == Type::kF64 ? kMiddleTile : kLargeTile;
  const double tiles = static_cast<double>(divide_up(gemm.m, large)) *
                       static_cast<double>(divide_up(gemm.n, large)) *
                       static_cast<double>(gemm.batches);
  const bool small = std::min(gemm.m, gemm.n) <= kMiddleTile || tiles < kEnoughTiles;
  Kernel kernel = with_epilogue(Kernel::Kind::kMultiply, small ? kSmallTile : large, gemm);
  kernel.a = gemm.a.type;
  kernel.b = gemm.b.type;
  return kernel;
}

Kernel finish_kernel(const Gemm& gemm) {
  return with_epilogue(Kernel::Kind::kFinish, kMiddleTile, gemm);
}

Kernel copy_kernel(Type from, Type to) {
  return {.kind = Kernel::Kind::kCopy, .tile = kSmallTile, .a = from, .d = to};
}

}  // namespace gpushim::blas
