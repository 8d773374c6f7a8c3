#include "blas/gemm.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace gpushim::blas {
namespace {

constexpr std::array kScales = {&Gemm::a_scale, &Gemm::b_scale, &Gemm::c_scale, &Gemm::d_scale};

template <typename Change>
void change_those_shaped_like_d(Gemm& gemm, Change change) {
  for (const auto member : {&Gemm::c, &Gemm::d, &Gemm::alpha, &Gemm::beta, &Gemm::bias})
    gemm.*member = change(gemm.*member);
  for (const auto member : kScales) gemm.*member = change(gemm.*member);
}

// An unused stride may hold anything, so the product may wrap.
std::int64_t in_bytes(std::int64_t elements, Type type) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(elements) * size_of(type));
}

}  // namespace

Matrix Matrix::transposed() const {
  Matrix result = *this;
  std::swap(result.row_step, result.column_step);
  return result;
}

Matrix Matrix::from(std::int64_t row, std::int64_t column, std::int64_t batch) const {
  Matrix result = *this;
  if (address != 0) result.address += batch * batch_step;
  result.offset += row * row_step + column * column_step;
  return result;
}

Matrix dense(std::uint64_t address, Type type, std::int64_t ld, std::int64_t stride) {
  return {.address = address,
          .row_step = size_of(type),
          .column_step = in_bytes(ld, type),
          .batch_step = in_bytes(stride, type),
          .type = type};
}

Matrix pointer_array(std::uint64_t address, Type type, std::int64_t ld) {
  Matrix matrix = dense(address, type, ld, 0);
  matrix.batch_step = sizeof(void*);
  matrix.indirect = 1;
  return matrix;
}

Matrix constant(double value, Type arithmetic) {
  std::uint64_t bits = std::bit_cast<std::uint64_t>(value);
  if (arithmetic == Type::kF32) bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (arithmetic == Type::kI32) bits = static_cast<std::uint32_t>(static_cast<std::int32_t>(value));
  return {.constant = bits, .type = arithmetic};
}

bool Gemm::has_scales_or_bias() const {
  return bias.address != 0 ||
         std::ranges::any_of(kScales, [&](auto scale) { return (this->*scale).address != 0; });
}

bool Gemm::is_bare_product() const {
  return alpha.address == 0 && alpha.constant == constant(1, arithmetic()).constant &&
         beta.address == 0 && beta.constant == 0 && !has_scales_or_bias() &&
         activation == Activation::kNone && d.type == sum;
}

Gemm Gemm::transposed() const {
  Gemm result = *this;
  std::swap(result.m, result.n);
  result.a = b.transposed();
  result.b = a.transposed();
  change_those_shaped_like_d(result, [](const Matrix& matrix) { return matrix.transposed(); });
  return result;
}

Gemm Gemm::part(Block start, Block size) const {
  Gemm result = *this;
  result.m = std::min(size.rows, m - start.rows);
  result.n = std::min(size.columns, n - start.columns);
  result.batches = std::min(size.batches, batches - start.batches);
  result.a = a.from(start.rows, 0, start.batches);
  result.b = b.from(0, start.columns, start.batches);
  change_those_shaped_like_d(result, [&](const Matrix& matrix) {
    return matrix.from(start.rows, start.columns, start.batches);
  });
  return result;
}

Gemm scaled_by(const Matrix& alpha, const Matrix& beta) {
  Gemm gemm{.alpha = alpha, .beta = beta};
  for (const auto scale : kScales) gemm.*scale = constant(1, Type::kF32);
  gemm.bias = constant(-0.0, gemm.arithmetic());  // adding it keeps the sign of a zero
  return gemm;
}

}  // namespace gpushim::blas
