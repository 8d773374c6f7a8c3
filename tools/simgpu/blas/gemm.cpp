// libcublas's GEMM functions: what they refuse, and their many signatures.

#include <algorithm>
#include <optional>

#include "simgpu/blas/handle.hpp"
#include "simgpu/blas/library.hpp"
#include "simgpu/blas/product.hpp"

namespace simgpu::blas {
namespace {

constexpr int kDefaultAlgorithm = -1;
constexpr int kDefaultTensorAlgorithm = 99;
constexpr int kAutotune = 999;

struct Operand {
  const void* data;
  Type type;
  Index ld;
  Index stride = 0;
};

struct Request {
  Handle* handle;
  Operation transa, transb;
  Index m, n, k;
  const void* alpha;
  const void* beta;
  Operand a, b, c;
  Index batches = 1;
  bool indirect = false;
};

// The typed functions imply their compute type, and the Ex functions name it.
struct Method {
  std::optional<Type> implied;
  int compute = 0;
  int algorithm = kDefaultAlgorithm;
};

Matrix matrix_of(const Request& request, const Operand& operand, Operation operation) {
  return transposed({operand.type, operand.data, 1, operand.ld, operand.stride, request.indirect},
                    operation != kPlain);
}

void check_arguments(const Request& request) {
  const auto fits = [](const Operand& operand, Operation operation, Index rows, Index columns) {
    return operation >= kPlain && operation <= kConjugated && rows >= 0 && columns >= 0 &&
           operand.ld >= std::max<Index>(1, operation == kPlain ? rows : columns);
  };
  demand(fits(request.a, request.transa, request.m, request.k));
  demand(fits(request.b, request.transb, request.k, request.n));
  demand(fits(request.c, kPlain, request.m, request.n));
  demand(request.batches >= 0 && request.alpha != nullptr && request.beta != nullptr);
}

// The manual does not say which numbered algorithm serves what, only that sm_80 ignores them.
void check_algorithm(int algorithm, Type input, int sm) {
  if (algorithm == kDefaultAlgorithm || algorithm == kDefaultTensorAlgorithm) return;
  if (algorithm == kAutotune && major() >= 13) return;
  const bool plain = algorithm >= 0 && algorithm <= 23;
  const bool tensor = algorithm > kDefaultTensorAlgorithm && algorithm <= 115;
  demand(plain || tensor, kNotSupported);
  if (sm < 80) demand(plain ? input == kF32 || input == kF16 : sm >= 70, kNotSupported);
}

void check_int8(const Request& request, int sm) {
  for (const Operand& operand : {request.a, request.b}) {
    demand(operand.ld % 4 == 0 && (request.batches <= 1 || operand.stride % 4 == 0) &&
               is_aligned(operand.data, 4),
           kNotSupported);
  }
  // Undocumented: CTranslate2 met it on the RTX 50 series, with Whisper's 51,866 words.
  if (sm / 10 == 12) demand(request.m % 4 == 0 && request.c.ld % 4 == 0, kNotSupported);
}

Narrowing narrowing_of(const Handle& handle, const Compute& compute, int algorithm) {
  const int mode = handle.math_mode & ~kFullPrecisionReduction;
  if (compute.pedantic || mode == kPedanticMath) return Narrowing::kNone;
  if (compute.single_only) return compute.narrowing;
  if (mode == kTf32Math) return Narrowing::kTf32;
  const bool tensor = algorithm >= kDefaultTensorAlgorithm && algorithm != kAutotune;
  return mode == kTensorOpMath || tensor ? Narrowing::kF16 : Narrowing::kNone;
}

// What cublasGemmBatchedEx asks of each pointer in its arrays.
Index array_alignment(const Product& product) {
  if (product.compute.sum == kI32) return 4;
  if (size_of(product.a.type) != 2 && !product.compute.single_only) return 1;
  if (product.k % 8 == 0) return 16;
  return product.k % 2 == 0 ? 4 : 1;
}

void multiply(const Request& request, const Method& method) {
  Product product{.m = request.m, .n = request.n, .k = request.k, .batches = request.batches};
  product.a = matrix_of(request, request.a, request.transa);
  product.b = matrix_of(request, request.b, request.transb);
  product.c = product.d = matrix_of(request, request.c, kPlain);
  note(product);

  const Handle& handle = live(request.handle);
  // What users of a mixed pair have been told about valid calls.
  demand(cublasLtSimulatedVersion() == version(), major() >= 12 ? kInvalidValue : kNotSupported);
  check_arguments(request);
  Compute& compute = product.compute;
  compute = method.implied ? Compute{*method.implied} : compute_of(method.compute);
  check_types(compute, request.a.type, request.b.type, request.c.type, handle.sm);
  check_algorithm(method.algorithm, request.a.type, handle.sm);
  if (compute.sum == kI32) check_int8(request, handle.sm);

  if (request.indirect) product.input_alignment = array_alignment(product);
  if (request.a.type == kF32) {
    compute.narrowing = available(narrowing_of(handle, compute, method.algorithm), handle.sm);
  }
  product.alpha = scalar_at(request.alpha, compute.sum, handle.pointer_mode == 1);
  product.beta = scalar_at(request.beta, compute.sum, handle.pointer_mode == 1);
  const bool empty = request.m == 0 || request.n == 0 || request.batches == 0;
  demand(request.c.data != nullptr || product.beta.is_zero() || empty);
  submit(product, handle.stream);
}

Status gemm(const char* name, const Request& request, const Method& method) {
  return call(name, [&] { multiply(request, method); });
}

}  // namespace

// clang-format off
#define SHAPE(Int) Handle* handle, Operation transa, Operation transb, Int m, Int n, Int k
#define REQUEST(...) {handle, transa, transb, m, n, k, alpha, beta, __VA_ARGS__}

#define TYPED(Int, plain, batched, strided, type)                                                 \
  Status plain(SHAPE(Int), const void* alpha, const void* a, Int lda, const void* b, Int ldb,     \
               const void* beta, void* c, Int ldc) {                                              \
    return gemm(__func__, REQUEST({a, type, lda}, {b, type, ldb}, {c, type, ldc}), {type});       \
  }                                                                                               \
  Status batched(SHAPE(Int), const void* alpha, const void* a, Int lda, const void* b, Int ldb,   \
                 const void* beta, void* c, Int ldc, Int batches) {                               \
    return gemm(__func__,                                                                         \
                REQUEST({a, type, lda}, {b, type, ldb}, {c, type, ldc}, batches, true), {type});  \
  }                                                                                               \
  Status strided(SHAPE(Int), const void* alpha, const void* a, Int lda, Index a_stride,           \
                 const void* b, Int ldb, Index b_stride, const void* beta, void* c, Int ldc,      \
                 Index c_stride, Int batches) {                                                   \
    return gemm(__func__, REQUEST({a, type, lda, a_stride}, {b, type, ldb, b_stride},             \
                                  {c, type, ldc, c_stride}, batches), {type});                    \
  }

#define MIXED(Int) SHAPE(Int), const void* alpha, const void* a, Type a_type, Int lda,            \
    const void* b, Type b_type, Int ldb, const void* beta, void* c, Type c_type, Int ldc
#define MIXED_OPERANDS {a, a_type, lda}, {b, b_type, ldb}, {c, c_type, ldc}

#define GEMMS(Int, suffix)                                                                        \
  TYPED(Int, cublasSgemm_v2##suffix, cublasSgemmBatched##suffix,                                  \
        cublasSgemmStridedBatched##suffix, kF32)                                                  \
  TYPED(Int, cublasDgemm_v2##suffix, cublasDgemmBatched##suffix,                                  \
        cublasDgemmStridedBatched##suffix, kF64)                                                  \
  TYPED(Int, cublasHgemm##suffix, cublasHgemmBatched##suffix,                                     \
        cublasHgemmStridedBatched##suffix, kF16)                                                  \
  Status cublasSgemmEx##suffix(MIXED(Int)) {                                                      \
    return gemm(__func__, REQUEST(MIXED_OPERANDS), {kF32});                                       \
  }                                                                                               \
  Status cublasGemmEx##suffix(MIXED(Int), int compute, int algorithm) {                           \
    return gemm(__func__, REQUEST(MIXED_OPERANDS), {{}, compute, algorithm});                     \
  }                                                                                               \
  Status cublasGemmBatchedEx##suffix(MIXED(Int), Int batches, int compute, int algorithm) {       \
    return gemm(__func__, REQUEST(MIXED_OPERANDS, batches, true), {{}, compute, algorithm});      \
  }                                                                                               \
  Status cublasGemmStridedBatchedEx##suffix(                                                      \
      SHAPE(Int), const void* alpha, const void* a, Type a_type, Int lda, Index a_stride,         \
      const void* b, Type b_type, Int ldb, Index b_stride, const void* beta, void* c,             \
      Type c_type, Int ldc, Index c_stride, Int batches, int compute, int algorithm) {            \
    return gemm(__func__, REQUEST({a, a_type, lda, a_stride}, {b, b_type, ldb, b_stride},         \
                                  {c, c_type, ldc, c_stride}, batches), {{}, compute, algorithm});\
  }

extern "C" {
GEMMS(int, )
GEMMS(Index, _64)
}
// clang-format on

}  // namespace simgpu::blas
