#include "blas/handlers.hpp"

#include <exception>

#include "blas/classic.hpp"
#include "blas/lt.hpp"
#include "blas/serve.hpp"
#include "blas/steps.hpp"
#include "explain/failure.hpp"
#include "trace/log.hpp"

namespace gpushim::blas {
namespace {

constexpr std::string_view kMatmul = "cublasLtMatmul";

// What cuBLAS calls on a fallback's behalf is not a call to be repaired.
thread_local bool in_fallback = false;

// A fault in the shim leaves the program with the library's own answer.
template <typename Serve>
std::optional<int> guarded(Serve serve) noexcept {
  if (in_fallback) return std::nullopt;
  in_fallback = true;
  std::optional<int> status;
  try {
    status = serve();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): run_step() has its own.
  }
  in_fallback = false;
  return status;
}

std::optional<int> before_gemm(const api::Call& call) {
  const Entry& entry = *entry_of(call.function());
  const Arguments arguments = arguments_of(call, entry);
  const Shape shape = shape_of(call, arguments);
  const bool forced = !forced_method().empty();
  if (!forced && !recall(shape)) {
    stop_diverting(shape);
    return std::nullopt;
  }
  return serve_unasked(call, read_gemm(call, entry, arguments), shape, forced);
}

template <auto kBefore>
std::uint64_t serve_or_call(api::Call& call) {
  const auto status = guarded([&] { return kBefore(call); });
  return status ? *status : checked(call, call.invoke());
}

int after_refusal(const api::Call& call, int status) {
  const std::string_view name = call.function().name();
  if (name == kMatmul) return after_refused_matmul(call, status);
  if (name == "cublasSetMathMode") return bridge_math_mode(call, status);
  const Entry* entry = entry_of(call.function());
  if (entry == nullptr) return explain::checked(call, status);
  const Arguments arguments = arguments_of(call, *entry);
  return serve_refused(call, status, read_gemm(call, *entry, arguments), shape_of(call, arguments));
}

bool is_cublas(api::Function function) {
  return function.library() == api::Library::kCublas ||
         function.library() == api::Library::kCublasLt;
}

}  // namespace

std::optional<Handling> find_handler(api::Function function) {
  if (!is_cublas(function)) return std::nullopt;
  const std::string_view name = function.name();
  if (name.starts_with("cublasLtMatmulAlgoGetHeuristic"))
    return Handling{Trigger::kAlways, get_heuristic};
  if (name.starts_with("cublasLtMatmulAlgoCheck"))
    return Handling{Trigger::kAlways, check_algorithm};
  const auto unless_forced = [](Trigger trigger) {
    return forced_method().empty() ? trigger : Trigger::kAlways;
  };
  if (name == kMatmul)
    return Handling{unless_forced(Trigger::kPlaceholder), serve_or_call<before_matmul>};
  if (entry_of(function) == nullptr) return std::nullopt;
  return Handling{unless_forced(Trigger::kRefusedSizes), serve_or_call<before_gemm>};
}

int checked(const api::Call& call, int status) noexcept {
  if (!is_refusal(status) || !is_cublas(call.function())) return explain::checked(call, status);
  const auto result = guarded([&] { return after_refusal(call, status); });
  if (!result && !in_fallback) trace::note_lost_failure();
  return result.value_or(status);
}

}  // namespace gpushim::blas
