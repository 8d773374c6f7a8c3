#include "blas/kernels/kernel.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace gpushim::blas {
namespace {

constexpr int kSmallTile = 32;
constexpr int kMiddleTile = 64;
constexpr int kLargeTile = 128;
// With fewer large tiles than this, most of a GPU would stand idle.
constexpr double kEnoughTiles = 16;
constexpr int kMostThinColumns = 8;

Kernel with_epilogue(Kernel::Kind kind, const Gemm& gemm) {
  return {.kind = kind,
          .c = gemm.c.type,
          .d = gemm.d.type,
          .sum = gemm.sum,
          .scalars = gemm.alpha.type,
          .bias = gemm.bias.type,
          .scales_or_bias = gemm.has_scales_or_bias(),
          .activation = gemm.activation};
}

double blocks_for(const Gemm& gemm, int rows, int columns) {
  return static_cast<double>(divide_up(gemm.m, rows)) *
         static_cast<double>(divide_up(gemm.n, columns)) * static_cast<double>(gemm.batches);
}

// `width` if each column can be loaded so many elements at a time, and otherwise 1. Pointers in an
// array cannot be seen from here.
int width_for(const Matrix& matrix, Gemm::Block size, int width) {
  const int bytes = width * size_of(matrix.type);
  const bool fits = matrix.indirect == 0 && matrix.row_step == size_of(matrix.type) &&
                    size.rows % width == 0 && matrix.start() % bytes == 0 &&
                    (size.columns == 1 || matrix.column_step % bytes == 0) &&
                    (size.batches == 1 || matrix.batch_step % bytes == 0);
  return fits ? width : 1;
}

// Of B, or of A's transpose.
Reading reading_of(const Matrix& matrix, std::int64_t columns, const Gemm& gemm, int width) {
  return {.along_k = columns == 1 || matrix.row_step == size_of(matrix.type),
          .width = width_for(matrix, {gemm.k, columns, gemm.batches}, width)};
}

// Only where the operands become the instruction's type exactly.
Multiplier multiplier_for(const Gemm& gemm, const Hardware& hardware) {
  if (gemm.sum == Type::kI32) {
    if (!hardware.tensor_cores || hardware.sm < 75)
      return hardware.sm >= 61 ? Multiplier::kDp4a : Multiplier::kScalar;
    return hardware.sm >= 80 ? Multiplier::kByte16816 : Multiplier::kByte8816;
  }
  const bool is_half = gemm.a.type == Type::kF16 || is_fp8(gemm.a.type) ||
                       (gemm.a.type == Type::kBf16 && hardware.sm >= 80);
  if (!is_half || !hardware.tensor_cores) return Multiplier::kScalar;
  return hardware.sm >= 75 ? Multiplier::kHalf1688 : Multiplier::kHalf884;
}

void shape_tiled(Kernel& kernel, const Gemm& gemm, Multiplier multiplier) {
  const int large = gemm.sum == Type::kF64 ? kMiddleTile : kLargeTile;
  const bool small =
      std::min(gemm.m, gemm.n) <= kMiddleTile || blocks_for(gemm, large, large) < kEnoughTiles;
  kernel.rows = kernel.columns = small ? kSmallTile : large;
  kernel.threads = small ? 64 : 256;
  kernel.multiplier = multiplier;
  const int width = multiplier == Multiplier::kScalar ? 1 : 4;
  kernel.a_reading = reading_of(gemm.a.transposed(), gemm.m, gemm, width);
  kernel.b_reading = reading_of(gemm.b, gemm.n, gemm, width);
  // As deep as there are registers for the loads that are under way.
  const bool in_words =
      gemm.sum == Type::kI32 && kernel.a_reading.width > 1 && kernel.b_reading.width > 1;
  kernel.depth = in_words ? 32 : multiplier <= Multiplier::kDp4a ? 8 : 16;
}

// A thread has four loads of A under way. thin.cpp derives its part from the block's.
void shape_thin(Kernel& kernel, const Gemm& gemm, const Hardware& hardware) {
  constexpr int kWidestLoad = 16;
  constexpr int kLine = 128;  // of the cache
  const int size = size_of(gemm.a.type);
  Reading& a = kernel.a_reading = reading_of(gemm.a.transposed(), gemm.m, gemm, kWidestLoad / size);
  kernel.threads = 128;
  kernel.columns = std::min<int>(std::bit_ceil<unsigned>(gemm.n), 4);
  if (a.along_k) {
    a.width = reading_of(gemm.b, gemm.n, gemm, a.width).width;
    kernel.b_reading = a;
    kernel.rows = 16;
    kernel.depth = 32 * (a.width > 1 ? a.width : 4);
    if (a.width > 1 && gemm.sum == Type::kI32 && hardware.sm >= 61)
      kernel.multiplier = Multiplier::kDp4a;
    return;
  }
  a.width = width_for(gemm.a, {gemm.m, gemm.k, gemm.batches}, std::min(kWidestLoad / size, 8));
  kernel.rows = a.width > 1 ? kLine / size : 32;
  kernel.depth = 4 * kernel.threads / (kernel.rows / a.width);
}

}  // namespace

const char* Kernel::name() const {
  if (kind == Kind::kCopy) return "gpushim_gemm_copy";
  if (kind == Kind::kFinish) return "gpushim_gemm_finish";
  if (kind == Kind::kThin) return "gpushim_gemm_thin";
  if (multiplier == Multiplier::kScalar) return "gpushim_gemm_multiply";
  return multiplier == Multiplier::kDp4a ? "gpushim_gemm_dp4a" : "gpushim_gemm_mma";
}

bool is_thin(const Gemm& gemm) { return std::min(gemm.m, gemm.n) <= kMostThinColumns; }

Gemm upright(const Gemm& gemm) {
  return is_thin(gemm) && gemm.m < gemm.n ? gemm.transposed() : gemm;
}

Kernel multiply_kernel(const Gemm& gemm, const Hardware& hardware, bool in_order) {
  constexpr int kLeastThinDepth = 32;  // below it, most threads would have nothing to add
  const bool thin = !in_order && gemm.n <= kMostThinColumns && gemm.k >= kLeastThinDepth;
  Kernel kernel = with_epilogue(thin ? Kernel::Kind::kThin : Kernel::Kind::kTiled, gemm);
  kernel.a = gemm.a.type;
  kernel.b = gemm.b.type;
  if (thin) {
    shape_thin(kernel, gemm, hardware);
  } else {
    shape_tiled(kernel, gemm, in_order ? Multiplier::kScalar : multiplier_for(gemm, hardware));
  }
  return kernel;
}

Job job_for(const Gemm& gemm, const Kernel& kernel) {
  // A step that is never taken may be so large that the product wraps.
  const auto steps = [&](Reading reading, std::uint64_t k_step, std::uint64_t line_step) {
    const std::uint64_t load = reading.along_k ? line_step * kernel.lines_apart(reading) : k_step;
    return Job::Steps{load, k_step * kernel.depth};
  };
  return {.gemm = gemm,
          .a = steps(kernel.a_reading, gemm.a.column_step, gemm.a.row_step),
          .b = steps(kernel.b_reading, gemm.b.row_step, gemm.b.column_step)};
}

Job split_for(const Gemm& gemm, const Kernel& kernel, const Hardware& hardware) {
  constexpr double kBusyThreads = 512;  // on a multiprocessor
  constexpr std::int64_t kMostParts = 64;
  // In turns of the kernel's loop. A split costs an allocation and a launch.
  constexpr std::int64_t kShortestSplit = 64;
  constexpr std::int64_t kShortestPart = 16;
  const std::int64_t turns = divide_up(gemm.k, kernel.depth);
  const double threads = blocks_for(gemm, kernel.rows, kernel.columns) * kernel.threads;
  const auto room = static_cast<std::int64_t>(hardware.multiprocessors * kBusyThreads / threads);
  Job job = job_for(gemm, kernel);
  if (turns < kShortestSplit || room < 2) return job;
  const std::int64_t parts = std::min({room, kMostParts, turns / kShortestPart});
  job.part_depth = divide_up(turns, parts) * kernel.depth;
  job.parts = divide_up(gemm.k, job.part_depth);
  return job;
}

Job partial_sums(Job job, std::uint64_t address) {
  const Gemm whole = job.gemm;
  Gemm& bare = job.gemm = scaled_by(constant(1, whole.sum), constant(0, whole.sum));
  std::tie(bare.m, bare.n, bare.k, bare.batches, bare.a, bare.b, bare.sum) =
      std::tie(whole.m, whole.n, whole.k, whole.batches, whole.a, whole.b, whole.sum);
  bare.c = bare.d = dense(address, whole.sum, whole.m, whole.m * whole.n);
  return job;
}

// The parts are added one after the other, so there a thread has only one element.
Kernel finish_kernel(const Job& job) {
  Kernel kernel = with_epilogue(Kernel::Kind::kFinish, job.gemm);
  kernel.rows = kMiddleTile;
  kernel.adds_parts = job.parts > 1;
  kernel.columns = kernel.adds_parts ? kernel.threads / kernel.rows : kMiddleTile;
  return kernel;
}

Kernel copy_kernel(Type from, Type to) {
  return {
      .kind = Kernel::Kind::kCopy, .rows = kSmallTile, .columns = kSmallTile, .a = from, .d = to};
}

}  // namespace gpushim::blas
