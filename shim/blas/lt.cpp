#include "blas/lt.hpp"

#include <memory>

#include "blas/matmul.hpp"
#include "blas/refused_call.hpp"
#include "blas/serve.hpp"
#include "blas/steps.hpp"
#include "explain/failure.hpp"
#include "modules/source.hpp"
#include "real/objects.hpp"

namespace gpushim::blas {
namespace {

using Algorithm = std::array<std::uint64_t, 8>;

// What the heuristic gives for "gpushim's fallbacks". cuBLASLt has no algorithm of this number.
constexpr Algorithm kPlaceholder = {PLACEHOLDER_ALGORITHM, 0x006d696873757067};
constexpr Algorithm kUnsplitStandIn = {kPlaceholder[0], kPlaceholder[1], 1};

bool is_placeholder(const Algorithm* algorithm) {
  return algorithm != nullptr && (*algorithm == kPlaceholder || *algorithm == kUnsplitStandIn);
}

// A cublasLtMatmulHeuristicResult_t.
struct Suggestion {
  Algorithm algorithm;
  std::size_t workspace_size;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

struct MatmulCall {
  explicit MatmulCall(const api::Call& call)
      : library(&library_of(call)),
        handle(call.get<void*>(0)),
        descriptors{call.get<void*>(1), call.get<void*>(4), call.get<void*>(6), call.get<void*>(9),
                    call.get<void*>(11)},
        data{call.get<std::uint64_t>(2), call.get<std::uint64_t>(3), call.get<std::uint64_t>(5),
             call.get<std::uint64_t>(7), call.get<std::uint64_t>(8), call.get<std::uint64_t>(10)},
        algorithm(call.get<const Algorithm*>(MATMUL_ALGORITHM_SLOT)),
        workspace(call.get<std::uint64_t>(13)),
        workspace_size(call.get<std::size_t>(14)),
        stream(call.get<CUstream>(15)) {}

  bool has_stand_in() const { return is_placeholder(algorithm); }

  // With the library's own choice of algorithm.
  int run(const DescriptorHandles& with, const MatmulData& on) const {
    return library->call("cublasLtMatmul", handle, with.operation, on.alpha, on.a, with.a, on.b,
                         with.b, on.beta, on.c, with.c, on.d, with.d, nullptr, workspace,
                         workspace_size, stream);
  }

  const Library* library;
  void* handle;
  DescriptorHandles descriptors;
  MatmulData data;
  const Algorithm* algorithm;
  std::uint64_t workspace;
  std::size_t workspace_size;
  CUstream stream;
};

// NVIDIA's libraries probe cuBLASLt for themselves. After a tail call the caller is a wrapper.
bool is_inner_call(const api::Call& call) {
  const auto caller = real::object_at(call.caller());
  return modules::is_nvidia_caller(call.caller()) || (caller && caller->is_shim());
}

int multiply(const MatmulCall& call, bool pedantic, const Gemm& gemm) {
  const Library& library = *call.library;
  int status = 0;
  const auto attempt = [&](const char* name, auto... arguments) {
    if (status == 0) status = library.call(name, arguments...);
  };
  const auto owner = [&](const char* destroy, void* made) {
    const auto end = [&library, destroy](void* one) { library.call(destroy, one); };
    return std::unique_ptr<void, decltype(end)>(made, end);
  };
  const auto layout = [&](const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
    void* made = nullptr;
    attempt("cublasLtMatrixLayoutCreate", &made, matrix.type, rows, columns, matrix.ld());
    const auto set = [&](LayoutAttribute attribute, auto value) {
      attempt("cublasLtMatrixLayoutSetAttribute", made, attribute, &value, sizeof value);
    };
    if (gemm.batches > 1) {
      set(LayoutAttribute::kBatches, static_cast<std::int32_t>(gemm.batches));
      set(LayoutAttribute::kStride, matrix.stride());
    }
    return owner("cublasLtMatrixLayoutDestroy", made);
  };
  void* made = nullptr;
  attempt("cublasLtMatmulDescCreate", &made, Compute{gemm.sum, pedantic}.number(library.major),
          gemm.sum);
  const auto operation = owner("cublasLtMatmulDescDestroy", made);
  const std::int32_t transposed = 1;
  attempt("cublasLtMatmulDescSetAttribute", made, MatmulAttribute::kTransA, &transposed,
          sizeof transposed);
  const auto a = layout(gemm.a.transposed(), gemm.k, gemm.m);
  const auto b = layout(gemm.b, gemm.k, gemm.n);
  const auto d = layout(gemm.d, gemm.m, gemm.n);
  if (status != 0) return status;
  return call.run({operation.get(), a.get(), b.get(), d.get(), d.get()},
                  {gemm.alpha.pointer(), gemm.a.start(), gemm.b.start(), gemm.beta.pointer(),
                   gemm.d.start(), gemm.d.start()});
}

Shape shape_of(const MatmulCall& call, const Result<Descriptors, Rejection>& read) {
  if (!read) return {};
  const auto& [operation, a, b, c, d] = *read;
  Shape shape;
  const auto add = [&](auto... words) { (shape.add(static_cast<std::uint64_t>(words)), ...); };
  add(reinterpret_cast<std::uintptr_t>(call.library), call.workspace_size, operation.compute,
      operation.scale_type, operation.pointer_mode, operation.transa, operation.transb,
      operation.epilogue, operation.bias_type);
  for (const Layout& one : {a, b, c, d})
    add(one.type, one.order, one.rows, one.columns, one.ld, one.batches, one.stride,
        one.batch_mode);
  for (int matrix = 0; matrix < 4; ++matrix)
    add(operation.scales[matrix] != 0, operation.scale_modes[matrix]);
  for (const auto address : {call.data.a, call.data.b, call.data.c, call.data.d, operation.bias})
    shape.add_alignment_of(address);
  if (call.algorithm != nullptr) std::apply(add, *call.algorithm);
  return shape;
}

ParsedCall request_of(const MatmulCall& call, const Result<Descriptors, Rejection>& read) {
  constexpr std::uint64_t kWorkspaceAlignment = 256;
  if (!read) return read.error();
  if (call.handle == nullptr) return invalid("lightHandle is null");
  const auto gemm = describe_matmul(*read, call.data);
  if (!gemm) return gemm.error();
  if (call.workspace_size != 0 && call.workspace == 0) return invalid("workspace is null");
  if (call.workspace_size != 0 && call.workspace % kWorkspaceAlignment != 0)
    return invalid("workspace is not aligned to {} bytes", kWorkspaceAlignment);
  const bool chose = call.algorithm != nullptr && !call.has_stand_in();
  const bool pedantic = Compute::from(read->operation.compute)->pedantic;
  const auto ask_again = [call](Step step) -> std::optional<int> {
    // With no algorithm, cuBLASLt would not know of the preference behind a placeholder.
    if (step != Step::kRetry || call.has_stand_in()) return std::nullopt;
    if (call.algorithm == nullptr && forced_method().empty()) return std::nullopt;
    return call.run(call.descriptors, call.data);
  };
  return Request{.gemm = *gemm,
                 .stream = call.stream,
                 .chose_algorithm = chose,
                 .forbids_split_k = call.has_stand_in() && *call.algorithm == kUnsplitStandIn,
                 .pedantic = pedantic,
                 .ask_again = ask_again,
                 .product = [=](const Gemm& product) { return multiply(call, pedantic, product); }};
}

// cuBLASLt does not say which workspace an algorithm lacks, unless it is asked.
Check check_workspace(const MatmulCall& call) {
  if (call.algorithm == nullptr || call.has_stand_in()) return std::nullopt;
  const auto& [operation, a, b, c, d] = call.descriptors;
  Suggestion needs{};
  const int status = call.library->call("cublasLtMatmulAlgoCheck", call.handle, operation, a, b,
                                        c != nullptr ? c : d, d, call.algorithm, &needs);
  if (status != 0 || needs.workspace_size <= call.workspace_size) return std::nullopt;
  return invalid("workspaceSizeInBytes is {}, and the algorithm needs {}", call.workspace_size,
                 needs.workspace_size);
}

// For the calls that take the five descriptors after the handle.
Result<Gemm, Rejection> outline_of(const api::Call& call) {
  const auto read = read_descriptors(library_of(call),
                                     {call.get<void*>(1), call.get<void*>(2), call.get<void*>(3),
                                      call.get<void*>(4), call.get<void*>(5)});
  if (!read) return read.error();
  return outline_matmul(*read);
}

Result<Gemm, Rejection> outline_of_query(const api::Call& call) {
  using Pointer = std::pair<const char*, int>;
  for (const auto& [name, slot] :
       {Pointer{"preference", 6}, {"heuristicResultsArray", 8}, {"returnAlgoCount", 9}}) {
    if (call.get<void*>(slot) == nullptr) return invalid("{} is null", name);
  }
  if (call.get<int>(7) <= 0) return invalid("requestedAlgoCount is {}", call.get<int>(7));
  return outline_of(call);
}

// Whether cuBLASLt has an algorithm for the call's product, if nothing is asked of it.
bool has_any_algorithm(const api::Call& call) {
  const Library& library = library_of(call);
  std::array<std::uint64_t, 32> open{};
  Suggestion found{};
  int count = 0;
  return library.call("cublasLtMatmulPreferenceInit_internal", &open, sizeof open) == 0 &&
         library.call("cublasLtMatmulAlgoGetHeuristic", call.get<void*>(0), call.get<void*>(1),
                      call.get<void*>(2), call.get<void*>(3), call.get<void*>(4),
                      call.get<void*>(5), &open, 1, &found, &count) == 0 &&
         count > 0 && found.state == 0;
}

// Why the program gets the real answer. PyTorch throws on a refusal, but takes an empty list as the
// cue for its unfused GEMM, which is the faster way where cuBLAS has kernels for these types.
std::optional<std::string> left_to_search(const api::Call& call, int real_status, const Gemm& gemm,
                                          const Preference& preference) {
  if (!forced_method().empty() || !has_own_fallback(gemm)) return std::nullopt;
  if (preference.names_implementations) return left_to_program("asked for one kind of kernel");
  if (real_status == 0 && has_any_algorithm(call))
    return left_to_program("ruled out cuBLASLt's algorithms by its preference");
  return std::nullopt;
}

// The first fallback that needs no algorithm and that the user allows, or why there is none.
Result<plan::Method> method_behind_placeholder(const api::Call& call, const Gemm& gemm,
                                               bool unsplit) {
  const plan::Method forced = forced_method();
  Error error{"a retry cannot stand in for a heuristic"};
  for (const auto& [step, method, detail] : steps_for(gemm)) {
    if (step < Step::kConvertNarrow || (!forced.empty() && method != forced)) continue;
    if (unsplit && method != plan::method::kCublasKernel) continue;
    const auto reason = forbidden(call, method);
    if (!reason) return method;
    error = {*reason};
  }
  return error;
}

// Whether the program is given the placeholder.
bool answer_query(const api::Call& call, int real_status) {
  const int status = real_status != 0 ? real_status : kNotSupported;
  const auto origin =
      real_status != 0 ? RefusedCall::Origin::kRefused : RefusedCall::Origin::kInferred;
  const auto gemm = outline_of_query(call);
  if (!gemm) {
    const bool probing = real_status == 0 && gemm.error().kind == Rejection::Kind::kNotImplemented;
    reject_call(call, status, origin, gemm.error(), probing);
    return false;
  }
  const Preference preference = read_preference(library_of(call), call.get<void*>(6));
  const bool unsplit = preference.reduction_schemes == 0;
  const auto not_repaired = left_to_search(call, real_status, *gemm, preference);
  const auto method =
      not_repaired ? Error{*not_repaired} : method_behind_placeholder(call, *gemm, unsplit);
  if (!method) {
    RefusedCall refused_call(call, status, origin, explain_refusal(call, *gemm),
                             not_repaired.has_value());
    refused_call.refuse({}, method.error().message);
    refused_call.fail();
    return false;
  }
  // Programs ask before each matmul, and one event for each problem is enough.
  Shape asked;
  for (const std::int64_t word : {gemm->m, gemm->n, gemm->k, gemm->batches}) asked.add(word);
  for (const Type type : {gemm->a.type, gemm->b.type, gemm->d.type})
    asked.add(static_cast<int>(type));
  if (!recall(asked)) {
    remember(asked, Step::kKernel);
    RefusedCall(call, status, origin, explain_refusal(call, *gemm))
        .repaired(*method, "answered with an algorithm that stands for the fallbacks",
                  types_of(*gemm));
  }
  watch_matmuls();
  *call.get<Suggestion*>(8) = {.algorithm = unsplit ? kUnsplitStandIn : kPlaceholder, .waves = 1};
  *call.get<int*>(9) = 1;
  return true;
}

}  // namespace

std::optional<int> before_matmul(const api::Call& call) {
  const MatmulCall matmul(call);
  const bool placeholder = matmul.has_stand_in();
  if (!placeholder && (forced_method().empty() || is_inner_call(call))) return std::nullopt;
  const auto read = read_descriptors(*matmul.library, matmul.descriptors);
  const ParsedCall parsed = request_of(matmul, read);
  const auto status = serve_unasked(call, parsed, shape_of(matmul, read), true);
  if (status || !placeholder) return status;
  return reject_call(call, kInvalidValue, RefusedCall::Origin::kUnasked, parsed.error());
}

int after_refused_matmul(const api::Call& call, int status) {
  if (is_inner_call(call)) return status;
  const MatmulCall matmul(call);
  const auto read = read_descriptors(*matmul.library, matmul.descriptors);
  ParsedCall parsed = request_of(matmul, read);
  if (const Check fault = parsed ? check_workspace(matmul) : std::nullopt) parsed = *fault;
  const int result = serve_refused(call, status, parsed, shape_of(matmul, read));
  // The program may have kept a placeholder from an earlier run.
  if (matmul.has_stand_in()) watch_matmuls();
  return result;
}

std::uint64_t check_algorithm(api::Call& call) {
  auto* result = call.get<Suggestion*>(7);
  const auto* algorithm = call.get<const Algorithm*>(6);
  if (!is_watching_matmuls() || !is_placeholder(algorithm) || result == nullptr ||
      !outline_of(call))
    return explain::checked(call, call.invoke());
  *result = {.algorithm = *algorithm, .waves = 1};
  return 0;
}

std::uint64_t get_heuristic(api::Call& call) {
  const int status = call.invoke();
  const int* count = call.get<int*>(9);
  if (status == 0 && (count == nullptr || (*count > 0 && call.get<Suggestion*>(8)->state == 0)))
    return 0;
  if (status != 0 && !is_refusal(status)) return explain::checked(call, status);
  return !is_inner_call(call) && answer_query(call, status) ? 0 : status;
}

}  // namespace gpushim::blas
