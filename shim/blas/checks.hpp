#pragma once

#include <string_view>

#include "base/text.hpp"
#include "blas/request.hpp"

// What cuBLAS's and cuBLASLt's calls must both satisfy. `name` is always the argument's.
namespace gpushim::blas {

using Check = std::optional<Rejection>;

template <typename... Values>
Rejection invalid(fmt::format_string<Values...> format, Values&&... values) {
  return {Rejection::Kind::kInvalid, fmt::vformat(format, fmt::make_format_args(values...))};
}

template <typename... Values>
Rejection not_implemented(fmt::format_string<Values...> format, Values&&... values) {
  return {Rejection::Kind::kNotImplemented,
          "no fallback implements " + fmt::vformat(format, fmt::make_format_args(values...))};
}

Check check_type(std::string_view name, Type type);
Check check_operation(std::string_view name, std::int64_t operation);
Check check_pointer(std::string_view name, const Matrix& matrix);

// `flags` is the call's cublasLtMatmulBatchInvarianceFlags_t. If unset, cuBLAS's variable decides.
inline constexpr int kInvarianceUnset = 0x8000;
Check check_batch_invariance(const Gemm& gemm, int flags);

// alpha or beta. One in host memory is read now, as cuBLAS would.
Result<Matrix, Rejection> read_scalar(std::string_view name, std::uint64_t address, Type type,
                                      bool on_device);

struct MatrixNames {
  std::string_view a, b, c, d;
};

// Drops the product if alpha is known to be zero, and checks the matrices that are still needed.
Check settle_matrices(Gemm& gemm, const MatrixNames& names);

}  // namespace gpushim::blas
