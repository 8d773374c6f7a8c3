#include "blas/checks.hpp"

#include <algorithm>
#include <cmath>

#include "base/variable.hpp"
#include "real/memory.hpp"

namespace gpushim::blas {
namespace {

double half_value(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int mantissa = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(mantissa, -24) : std::ldexp(1024 + mantissa, exponent - 25);
  if (exponent == 31) size = mantissa == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

std::optional<double> host_value(const void* address, Type type) {
  if (type == Type::kF64) return real::peek<double>(address);
  if (type == Type::kF32) return real::peek<float>(address);
  if (type == Type::kI32) return real::peek<std::int32_t>(address);
  const auto bits = real::peek<std::uint16_t>(address);
  return bits ? std::optional(half_value(*bits)) : std::nullopt;
}

bool is_zero(const Matrix& scalar) { return scalar.address == 0 && scalar.constant == 0; }

// Whether one matrix of a strided batch shares an element with the next. They may be interleaved.
bool results_overlap(const Gemm& gemm) {
  const Gemm stored = gemm.d.row_step == size_of(gemm.d.type) ? gemm : gemm.transposed();
  const std::int64_t ld = stored.d.ld();
  if (stored.batches < 2 || stored.d.indirect != 0 || ld <= 0) return false;
  const std::int64_t stride = std::abs(std::max(stored.d.stride(), -INT64_MAX));
  const std::int64_t across = stride / ld;
  const std::int64_t down = stride % ld;
  return (down < stored.m && across < stored.n) || (ld - down < stored.m && across < stored.n - 1);
}

}  // namespace

Check check_type(std::string_view name, Type type) {
  if (size_of(type) != 0) return std::nullopt;
  if (is_complex_or_packed(type)) return not_implemented("{}, the type in {}", name_of(type), name);
  return invalid("{} is {}, which no GEMM takes", name, name_of(type));
}

Check check_operation(std::string_view name, std::int64_t operation) {
  if (operation >= 0 && operation <= 2) return std::nullopt;
  return invalid("{} is {}, not CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C", name, operation);
}

Check check_pointer(std::string_view name, const Matrix& matrix) {
  if (matrix.address == 0) return invalid("{} is null", name);
  const int size = matrix.indirect != 0 ? static_cast<int>(sizeof(void*)) : size_of(matrix.type);
  if (matrix.address % size == 0) return std::nullopt;
  return invalid("{} is not aligned to its elements of {} bytes", name, size);
}

// cuBLAS goes on serving the sizes that it takes, and no fallback adds in the order of its kernels.
// Only integer sums come out the same in any order.
Check check_batch_invariance(const Gemm& gemm, int flags) {
  if (flags == 0 || gemm.alpha.type == Type::kI32) return std::nullopt;
  const char* source = "CUBLASLT_MATMUL_DESC_BATCH_INVARIANCE_FLAGS";
  if (flags == kInvarianceUnset) {
    source = "CUBLAS_BATCH_INVARIANCE_FLAGS";
    const std::string value = variable(source);
    if (value.empty() || value == "0") return std::nullopt;
  }
  return Rejection{Rejection::Kind::kNotImplemented,
                   fmt::format("{} asks for the same bits at every batch size, and no fallback "
                               "rounds as cuBLAS does at the sizes that it takes",
                               source)};
}

Result<Matrix, Rejection> read_scalar(std::string_view name, std::uint64_t address, Type type,
                                      bool on_device) {
  Matrix scalar{.address = address, .type = type};
  if (on_device || address == 0) {
    if (const Check fault = check_pointer(name, scalar)) return *fault;
    return scalar;
  }
  const auto value = host_value(reinterpret_cast<const void*>(address), type);
  if (!value) return invalid("{} is not in host memory, as the pointer mode says it is", name);
  return Matrix{.constant = *value == 0 ? 0 : constant(*value, arithmetic_for(type)).constant,
                .type = type};
}

Check settle_matrices(Gemm& gemm, const MatrixNames& names) {
  if (is_zero(gemm.alpha)) gemm.k = 0;
  // The arrays of pointers need not exist then, and the kernels would read them.
  if (gemm.k == 0) gemm.a.indirect = gemm.b.indirect = 0;
  if (gemm.empty()) return std::nullopt;
  if (results_overlap(gemm))
    return invalid("the matrices of {} overlap with a stride of {}", names.d, gemm.d.stride());
  Check fault;
  if (gemm.k > 0) fault = check_pointer(names.a, gemm.a);
  if (!fault && gemm.k > 0) fault = check_pointer(names.b, gemm.b);
  if (!fault && !is_zero(gemm.beta)) fault = check_pointer(names.c, gemm.c);
  return fault ? fault : check_pointer(names.d, gemm.d);
}

}  // namespace gpushim::blas
