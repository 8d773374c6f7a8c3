#include "blas/matmul.hpp"

#include <algorithm>

#include "api/functions.hpp"

namespace gpushim::blas {
namespace {

constexpr int kRowOrder = 1;
constexpr int kPointerArrays = 1;
constexpr int kFullMatrix = 2;
constexpr int kOuterVectorScales = 3;

// Bits of cublasLtEpilogue_t.
constexpr int kNoEpilogue = 1;
constexpr int kRelu = 2;
constexpr int kBias = 4;
constexpr int kGelu = 32;
constexpr std::array kEpilogues = {kNoEpilogue, kRelu, kBias, kRelu | kBias, kGelu, kGelu | kBias};

enum class Scalar { kHost, kDevice, kVector, kZero };

// alpha and beta, for each cublasLtPointerMode_t.
constexpr auto kPointerModes = std::to_array<std::pair<Scalar, Scalar>>({
    {Scalar::kHost, Scalar::kHost},
    {Scalar::kDevice, Scalar::kDevice},
    {Scalar::kVector, Scalar::kVector},
    {Scalar::kVector, Scalar::kZero},
    {Scalar::kVector, Scalar::kHost},
});

Check check_layout(std::string_view name, const Layout& layout, bool may_broadcast) {
  if (Check fault = check_type(name, layout.type)) return fault;
  if (layout.order != 0 && layout.order != kRowOrder)
    return not_implemented("tiled orders such as COL32, as in {}", name);
  if (layout.plane_offset != 0) return not_implemented("planar layouts, as in {}", name);
  if (layout.batch_mode != 0 && layout.batch_mode != kPointerArrays)
    return not_implemented("grouped batches, as in {}", name);
  if (layout.foreign_attribute != 0)
    return not_implemented("attribute {} of {}", layout.foreign_attribute, name);
  if (layout.rows < 0 || layout.columns < 0 || layout.batches < 0)
    return invalid("{} has a negative size", name);
  const std::int64_t least = layout.order == kRowOrder ? layout.columns : layout.rows;
  if (layout.ld >= least || (may_broadcast && layout.ld == 0)) return std::nullopt;
  return invalid("{} has a leading dimension of {}, and needs at least {}", name, layout.ld, least);
}

Check check_operation(const Operation& operation) {
  if (Check fault = blas::check_operation("computeDesc's TRANSA", operation.transa)) return fault;
  if (Check fault = blas::check_operation("computeDesc's TRANSB", operation.transb)) return fault;
  if (operation.pointer_mode < 0 || operation.pointer_mode >= std::ssize(kPointerModes))
    return invalid("computeDesc's pointer mode is {}", operation.pointer_mode);
  if (operation.transc != 0) return not_implemented("a transposed C");
  if (operation.fill_mode != kFullMatrix) return not_implemented("a triangular fill mode");
  if (std::ranges::count(kEpilogues, operation.epilogue) == 0) {
    return not_implemented("epilogue {}, or any other with an auxiliary matrix or a gradient",
                           operation.epilogue);
  }
  if (const int attribute = operation.foreign_attribute) {
    const auto name = api::enum_name("cublasLtMatmulDescAttributes_t", attribute);
    return not_implemented("attribute {}{}", attribute,
                           name.empty() ? "" : fmt::format(" ({})", name));
  }
  return std::nullopt;
}

// No cuBLASLt runs these on any GPU, so nothing shows where the program meant the elements to be.
Check check_vectors(const Descriptors& given) {
  const auto& [operation, a, b, c, d] = given;
  const bool bias = (operation.epilogue & kBias) != 0;
  if (bias && d.order == kRowOrder) return not_implemented("a bias for a row-major D");
  const bool vectors = bias || kPointerModes[operation.pointer_mode].first == Scalar::kVector;
  const std::array modes = {a.batch_mode, b.batch_mode, c.batch_mode, d.batch_mode};
  if (vectors && std::ranges::count(modes, kPointerArrays) > 0)
    return not_implemented("a bias or a vector of scalars beside arrays of pointers");
  return std::nullopt;
}

Check check_types(const Descriptors& given) {
  const auto& [operation, a, b, c, d] = given;
  const auto compute = Compute::from(operation.compute);
  if (!compute) return invalid("computeDesc's compute type is {}", operation.compute);
  const bool listed = is_fp8(a.type)
                          ? is_listed_fp8(a.type, b.type, c.type, d.type) &&
                                compute->type == Type::kF32 && operation.scale_type == Type::kF32
                          : a.type == b.type && c.type == d.type &&
                                is_listed(compute->type, operation.scale_type, a.type, d.type);
  if (!listed) {
    return invalid(
        "no matmul has {} in Adesc, {} in Bdesc, {} in Cdesc and {} in Ddesc while computeDesc has "
        "{} sums and {} scalars",
        name_of(a.type), name_of(b.type), name_of(c.type), name_of(d.type), name_of(compute->type),
        name_of(operation.scale_type));
  }
  if (operation.scale_type == Type::kI32 && operation.epilogue != kNoEpilogue)
    return not_implemented("an epilogue in integers");
  return std::nullopt;
}

Check check_sizes(const Descriptors& given, const Gemm& gemm) {
  const auto& [operation, a, b, c, d] = given;
  const auto mismatch = [&](const char* name, const Layout& layout, bool transposed,
                            std::int64_t rows, std::int64_t columns) -> Check {
    if (transposed) std::swap(rows, columns);
    if (layout.rows != rows || layout.columns != columns) {
      return invalid("{} is {} by {}, where {} by {} would fit", name, layout.rows, layout.columns,
                     rows, columns);
    }
    if (layout.batches == d.batches) return std::nullopt;
    return invalid("{} has a batch of {}, unlike D's {}", name, layout.batches, d.batches);
  };
  if (Check fault = mismatch("Adesc", a, operation.transa != 0, gemm.m, gemm.k)) return fault;
  if (Check fault = mismatch("Bdesc", b, operation.transb != 0, gemm.k, gemm.n)) return fault;
  if (Check fault = mismatch("Cdesc", c, false, gemm.m, gemm.n)) return fault;
  if (c.order != d.order) return invalid("Cdesc has another order than D");
  return std::nullopt;
}

Matrix matrix_of(const Layout& layout, int operation) {
  const Matrix stored = layout.batch_mode == kPointerArrays
                            ? pointer_array(0, layout.type, layout.ld)
                            : dense(0, layout.type, layout.ld, layout.stride);
  return (layout.order == kRowOrder) == (operation != 0) ? stored : stored.transposed();
}

Check add_scales(Gemm& gemm, const Operation& operation) {
  const std::array scales = {&gemm.a_scale, &gemm.b_scale, &gemm.c_scale, &gemm.d_scale};
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const int mode = operation.scale_modes[i];
    const bool vector = mode == kOuterVectorScales && i < 2;
    if (mode != 0 && !vector) return not_implemented("block or per-batch scales (mode {})", mode);
    // The manual does not say where the next matrix's scales would be.
    if (vector && gemm.batches > 1) return not_implemented("vectors of scales for a batch");
    if (operation.scales[i] == 0) continue;
    if (!is_fp8(gemm.a.type)) return invalid("computeDesc has a scale, and the inputs are not fp8");
    Matrix& scale = *scales[i];
    scale.address = operation.scales[i];
    if (vector) (i == 0 ? scale.row_step : scale.column_step) = sizeof(float);
    if (Check fault = check_pointer("a scale in computeDesc", scale)) return fault;
  }
  // The manual defines D's scale only as a part of rounding to fp8.
  if (gemm.d_scale.address != 0 && !is_fp8(gemm.d.type))
    return not_implemented("a scale for a D that is not fp8");
  return std::nullopt;
}

Type default_bias_type(const Gemm& gemm) {
  if (is_fp8(gemm.a.type)) return gemm.c.type == Type::kF16 ? Type::kF16 : Type::kBf16;
  return gemm.d.type == Type::kI8 ? Type::kF32 : gemm.d.type;
}

Check add_epilogue(Gemm& gemm, const Operation& operation) {
  if ((operation.epilogue & kRelu) != 0) gemm.activation = Activation::kRelu;
  if ((operation.epilogue & kGelu) != 0) gemm.activation = Activation::kGelu;
  if ((operation.epilogue & kBias) == 0) return std::nullopt;
  const Type type =
      operation.bias_type < 0 ? default_bias_type(gemm) : static_cast<Type>(operation.bias_type);
  if (size_of(type) < 2 || arithmetic_for(type) != gemm.arithmetic())
    return invalid("computeDesc's bias type is {}, which does not suit D", name_of(type));
  gemm.bias = dense(operation.bias, type, 0, operation.bias_stride);
  return std::nullopt;
}

Result<Matrix, Rejection> scalar_of(const char* name, Scalar kind, std::uint64_t address, Type type,
                                    std::int64_t stride) {
  if (kind == Scalar::kZero) return Matrix{.type = type};
  auto scalar = read_scalar(name, address, type, kind != Scalar::kHost);
  return scalar && kind == Scalar::kVector ? dense(address, type, 0, stride) : scalar;
}

}  // namespace

Result<Gemm, Rejection> outline_matmul(const Descriptors& given) {
  const auto& [operation, a, b, c, d] = given;
  for (const Check& fault : {check_layout("Adesc", a, false), check_layout("Bdesc", b, false),
                             check_layout("Ddesc", d, false), check_layout("Cdesc", c, true),
                             check_operation(operation)}) {
    if (fault) return *fault;
  }
  if (Check fault = check_types(given)) return *fault;
  if (Check fault = check_vectors(given)) return *fault;
  Gemm gemm = scaled_by({.type = operation.scale_type}, {.type = operation.scale_type});
  gemm.m = d.rows;
  gemm.n = d.columns;
  gemm.k = operation.transa == 0 ? a.columns : a.rows;
  gemm.batches = d.batches;
  gemm.a = matrix_of(a, operation.transa);
  gemm.b = matrix_of(b, operation.transb);
  gemm.c = matrix_of(c, 0);
  gemm.d = matrix_of(d, 0);
  gemm.sum = arithmetic_for(Compute::from(operation.compute)->type);
  if (Check fault = check_sizes(given, gemm)) return *fault;
  if (Check fault = add_scales(gemm, operation)) return *fault;
  if (Check fault = add_epilogue(gemm, operation)) return *fault;
  if (Check fault = check_batch_invariance(gemm, operation.batch_invariance)) return *fault;
  return gemm;
}

Result<Gemm, Rejection> describe_matmul(const Descriptors& given, const MatmulData& data) {
  const Operation& operation = given.operation;
  auto outline = outline_matmul(given);
  if (!outline) return outline;
  Gemm& gemm = *outline;
  const auto [alpha_kind, beta_kind] = kPointerModes[operation.pointer_mode];
  if (operation.alpha_stride != 0 && alpha_kind == Scalar::kVector && beta_kind != Scalar::kHost)
    return invalid("computeDesc has a stride for alpha, which its pointer mode does not take");
  const auto alpha =
      scalar_of("alpha", alpha_kind, data.alpha, operation.scale_type, operation.alpha_stride);
  if (!alpha) return alpha.error();
  const auto beta = scalar_of("beta", beta_kind, data.beta, operation.scale_type, 0);
  if (!beta) return beta.error();
  gemm.alpha = *alpha;
  gemm.beta = *beta;
  gemm.a.address = data.a;
  gemm.b.address = data.b;
  gemm.c.address = data.c;
  gemm.d.address = data.d;
  if (Check fault = settle_matrices(gemm, {"A", "B", "C", "D"})) return *fault;
  if ((operation.epilogue & kBias) != 0 && !gemm.empty()) {
    if (Check fault = check_pointer("computeDesc's bias pointer", gemm.bias)) return *fault;
  }
  const bool reads_d = data.c == data.d && (gemm.beta.address != 0 || gemm.beta.constant != 0);
  if (reads_d && (given.c.ld != given.d.ld || given.c.type != given.d.type ||
                  (gemm.batches > 1 && given.c.stride != given.d.stride))) {
    return invalid("Cdesc differs from D's layout, although C is D");
  }
  // The kernels write columns fastest.
  return given.d.order == kRowOrder ? gemm.transposed() : gemm;
}

}  // namespace gpushim::blas
