#pragma once

#include <compare>
#include <limits>

#include "blas/gemm.hpp"

// The project's own kernels. Each is written as PTX when it is first needed.
namespace gpushim::blas {

// The instruction that multiplies. The tensor cores' are named by their m, n and k.
enum class Multiplier { kScalar, kDp4a, kHalf884, kHalf1688, kByte8816, kByte16816 };

// How the threads of a warp read an operand.
struct Reading {
  bool along_k = false;  // otherwise down the rows of A, or across the columns of B
  int width = 1;         // the neighbouring elements in one load

  friend auto operator<=>(const Reading&, const Reading&) = default;
};

// What a kernel's code depends on. Sizes, steps and scalars are its parameter's.
struct Kernel {
  enum class Kind {
    kTiled,   // a Job
    kThin,    // a Job with few columns
    kFinish,  // a Job whose `a` holds the finished sums, m by n, in a matrix for each part
    kCopy,    // a Copy, from type `a` to type `d`
  };

  Kind kind = Kind::kTiled;
  int rows = 0;  // that a block covers
  int columns = 0;
  int depth = 0;  // the k that it takes at a time
  int threads = 256;
  Multiplier multiplier = Multiplier::kScalar;
  Reading a_reading, b_reading;
  Type a = Type::kF32;
  Type b = Type::kF32;
  Type c = Type::kF32;
  Type d = Type::kF32;
  Type sum = Type::kF32;
  Type scalars = Type::kF32;
  Type bias = Type::kF32;
  bool adds_parts = false;
  bool scales_or_bias = false;
  Activation activation = Activation::kNone;

  friend auto operator<=>(const Kernel&, const Kernel&) = default;

  const char* name() const;
  // Between a thread's loads in a tiled kernel. If 0, they have neighbouring k of one line.
  int lines_apart(Reading reading) const {
    return reading.along_k ? threads * reading.width / depth : 0;
  }
};

// k can be split into parts. Each then has its own blocks, and its own matrix in the batch of d.
struct Job {
  Gemm gemm;
  std::int64_t parts = 1;
  std::int64_t part_depth = std::numeric_limits<std::int64_t>::max();
  // In bytes, to a thread's next load and to the next turn of a tiled kernel's loop. As parameters
  // they take no registers.
  struct Steps {
    std::uint64_t load = 0, turn = 0;
  } a, b;

  Gemm::Block extent() const { return {gemm.m, gemm.n, gemm.batches * parts}; }
};

// Converts a matrix, and fills the rest of a larger column-major one with zeros.
struct Copy {
  Matrix from, to;
  std::int64_t rows, columns;
  std::int64_t padded_rows, padded_columns;
};

// A tiled kernel counts the turns of its loop in 32 bits, to spare a register.
inline constexpr std::int64_t kDeepestTile = std::int64_t{1} << 34;

// What the kernels may count on.
struct Hardware {
  int sm = 50;
  int multiprocessors = 0;
  bool tensor_cores = false;
};

// Whether one operand has so few rows or columns that the time goes to reading the other.
bool is_thin(const Gemm& gemm);
// The same product, turned so that a thin one has few columns.
Gemm upright(const Gemm& gemm);

// `in_order` asks for each sum as one chain of multiply-adds along k.
Kernel multiply_kernel(const Gemm& gemm, const Hardware& hardware, bool in_order);
Job job_for(const Gemm& gemm, const Kernel& kernel);
// With several parts if k is long and the kernel's blocks would leave most of the GPU idle.
Job split_for(const Gemm& gemm, const Kernel& kernel, const Hardware& hardware);
// Leaves the bare sums of each part at `address`.
Job partial_sums(Job job, std::uint64_t address);
Kernel finish_kernel(const Job& job);
Kernel copy_kernel(Type from, Type to);

}  // namespace gpushim::blas
