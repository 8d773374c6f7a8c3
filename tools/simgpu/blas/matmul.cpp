// cuBLASLt's handle, heuristic and product.

#include <cstring>

#include "simgpu/blas/device.hpp"
#include "simgpu/blas/library.hpp"
#include "simgpu/blas/matmul_rules.hpp"

namespace simgpu::blas {
namespace {

// There is one algorithm, which needs no workspace. Any other bytes are refused.
struct Algorithm {
  char bytes[64] = "simgpu";
};

struct HeuristicResult {
  Algorithm algorithm;
  std::size_t workspace_bytes = 0;
  Status state = kSuccess;
  float waves = 1;
  int reserved[4] = {};
};

// A cublasHandle_t may stand for a cuBLASLt handle, so nothing is kept in one.
struct LtHandle {};

Problem problem_of(const LtHandle* handle, const Matmul* matmul, const Layout* a, const Layout* b,
                   const Layout* c, const Layout* d) {
  demand(handle != nullptr, kNotInitialized);
  return {given(matmul), given(a), given(b), given(c != nullptr ? c : d), given(d)};
}

void check(const Algorithm& algorithm) {
  demand(std::memcmp(algorithm.bytes, Algorithm().bytes, sizeof algorithm.bytes) == 0);
}

void add_scalars(Product& product, const Matmul& matmul, const void* alpha, const void* beta) {
  const PointerMode mode = matmul.pointer_mode;
  const Type type = matmul.scale_type;
  demand(alpha != nullptr && (beta != nullptr || mode == kAlphaVectorBetaZero));
  product.alpha = scalar_at(alpha, type, mode != kHost);
  product.beta = mode == kAlphaVectorBetaZero
                     ? Factor{0}
                     : scalar_at(beta, type, mode == kDevice || mode == kVectors);
  if (mode >= kVectors) product.alpha.step = product.beta.step = 1;
  if (mode == kAlphaVectorBetaHost) product.alpha.batch_step = matmul.alpha_stride;
}

void place(Matrix& matrix, const void* data, Index alignment) {
  matrix.data = data;
  demand(matrix.indirect || is_aligned(data, alignment), kNotSupported);
}

bool allows(const Preference& preference, const Problem& problem) {
  return preference.alignment_a >= alignment_of(problem, problem.a) &&
         preference.alignment_b >= alignment_of(problem, problem.b) &&
         preference.alignment_c >= alignment_of(problem, problem.c) &&
         preference.alignment_d >= alignment_of(problem, problem.d);
}

}  // namespace

extern "C" {

int cublasLtSimulatedVersion() { return version(); }
std::size_t cublasLtGetVersion() { return reported_version(); }
const char* cublasLtGetStatusName(Status status) { return status_name(status); }
const char* cublasLtGetStatusString(Status status) { return status_text(status); }

Status cublasLtGetProperty(int property, int* out) {
  return call(__func__, [&] { get_property(property, out); });
}

Status cublasLtCreate(LtHandle** out) {
  return call(__func__, [&] {
    LtHandle*& handle = given(out);
    current_sm();
    handle = new LtHandle;
  });
}

Status cublasLtDestroy(LtHandle* handle) {
  return call(__func__, [&] {
    demand(handle != nullptr, kNotInitialized);
    delete handle;
  });
}

// A product that cannot be made is a refusal. One that only the preference rules out is a success
// with no results.
Status cublasLtMatmulAlgoGetHeuristic(LtHandle* handle, Matmul* matmul, Layout* a, Layout* b,
                                      Layout* c, Layout* d, Preference* preference, int wanted,
                                      HeuristicResult* results, int* found) {
  return call(__func__, [&] {
    const Problem problem = problem_of(handle, matmul, a, b, c, d);
    demand(wanted > 0 && preference != nullptr && results != nullptr);
    given(found) = 0;
    judge(problem, current_sm());
    if (allows(*preference, problem)) results[(*found)++] = {};
  });
}

Status cublasLtMatmulAlgoCheck(LtHandle* handle, Matmul* matmul, Layout* a, Layout* b, Layout* c,
                               Layout* d, const Algorithm* algorithm, HeuristicResult* result) {
  return call(__func__, [&] {
    const Problem problem = problem_of(handle, matmul, a, b, c, d);
    check(given(algorithm));
    judge(problem, current_sm());
    given(result) = {};
  });
}

Status cublasLtMatmul(LtHandle* handle, Matmul* matmul, const void* alpha, const void* a,
                      Layout* a_layout, const void* b, Layout* b_layout, const void* beta,
                      const void* c, Layout* c_layout, void* d, Layout* d_layout,
                      const Algorithm* algorithm, void* workspace, std::size_t /*workspace_bytes*/,
                      CUstream stream) {
  return call(__func__, [&] {
    const Problem problem = problem_of(handle, matmul, a_layout, b_layout, c_layout, d_layout);
    demand(is_aligned(workspace, 256));
    if (algorithm != nullptr) check(*algorithm);
    Product product = judge(problem, current_sm());
    add_scalars(product, problem.matmul, alpha, beta);
    if (product.m == 0 || product.n == 0) return;
    demand(product.k == 0 || (a != nullptr && b != nullptr));
    demand(d != nullptr && (c != nullptr || product.beta.is_zero()));
    demand((matmul->epilogue & kBias) == 0 || matmul->bias != nullptr);
    place(product.a, a, alignment_of(problem, problem.a));
    place(product.b, b, alignment_of(problem, problem.b));
    place(product.c, c, alignment_of(problem, problem.c));
    place(product.d, d, alignment_of(problem, problem.d));
    product.input_alignment = alignment_of(problem, problem.a);
    submit(product, stream);
  });
}

}  // extern "C"

}  // namespace simgpu::blas
