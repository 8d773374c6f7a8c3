#include "blas/serve.hpp"

#include <exception>

#include "base/text.hpp"
#include "blas/gpu.hpp"
#include "blas/refused_call.hpp"
#include "blas/steps.hpp"
#include "trace/log.hpp"
#include "trace/settings.hpp"

namespace gpushim::blas {
namespace {

using Origin = RefusedCall::Origin;

plan::Method method_of(Step step) { return kSteps[static_cast<int>(step)].method; }

plan::Diagnosis explain(const api::Call& call, const Request& request) {
  if (!forced_method().empty()) {
    return {plan::cause::kCublasUnsupportedCall,
            fmt::format("GPUSHIM_FORCE_GEMM sends {} ({}) to a fallback.", call.function().name(),
                        types_of(request.gemm)),
            "Unset GPUSHIM_FORCE_GEMM."};
  }
  return request.wrong_major ? explain_old_library(call, "computeType")
                             : explain_refusal(call, request.gemm);
}

// Not the refusal's status, even with no memory to report it: the program, or the shim itself,
// would answer that by trying again on a changed C.
template <typename Report>
int fail_halfway(Report report) noexcept {
  try {
    report();
  } catch (const std::exception&) {
    trace::note_lost_failure();
  }
  return kExecutionFailed;
}

// A shape that was repaired for one library may come from another, which GPUSHIM_SKIP names.
bool is_skipped(const api::Call& call, Step step) {
  return !trace::settings().skips.empty() && forbidden(call, method_of(step)).has_value();
}

int apply_plan(const api::Call& call, int status, Origin origin, const Request& request,
               const Shape& shape) {
  const bool captured = is_capturing(request.stream);
  plan::Method forced = forced_method();
  if (captured && forced == plan::method::kCublasConvert) forced = plan::method::kCublasKernel;
  const auto not_repaired = request.chose_algorithm && forced.empty()
                                ? left_to_program("chose this algorithm")
                                : std::nullopt;
  const bool expected =
      not_repaired.has_value() && !request.wrong_major && has_own_fallback(request.gemm);
  RefusedCall refused_call(call, status, origin, explain(call, request), expected);
  const std::string topic = types_of(request.gemm);
  for (const auto& [step, method, detail] : steps_for(request.gemm)) {
    if (!forced.empty() && method != forced) continue;
    if (step == Step::kBridge && !request.wrong_major) continue;
    if (step != Step::kBridge && not_repaired) {
      refused_call.refuse(method, *not_repaired);
      break;
    }
    if (const auto reason = forbidden(call, method)) {
      refused_call.refuse(method, *reason, true);
      continue;
    }
    const Outcome outcome = run_step(request, step);
    if (outcome.kind == Outcome::Kind::kDone) {
      // Outside a capture, a conversion may do better than the kernel.
      if (!captured || step != Step::kKernel) remember(shape, step);
      refused_call.repaired(method, detail, topic);
      return 0;
    }
    if (outcome.kind == Outcome::Kind::kBroken) {
      return fail_halfway([&, &method = method] {
        refused_call.refuse(method, outcome.reason);
        refused_call.fail();
      });
    }
    if (outcome.kind == Outcome::Kind::kDeclined) refused_call.refuse(method, outcome.reason);
  }
  return refused_call.fail();
}

// By the step that served this shape, with nothing more to trace.
std::optional<int> serve_as_before(const api::Call& call, const Request& request,
                                   const Shape& shape) {
  const auto step = recall(shape);
  if (!step || is_skipped(call, *step)) return std::nullopt;
  const Outcome outcome = run_step(request, *step);
  if (outcome.kind == Outcome::Kind::kDone) return 0;
  if (outcome.kind != Outcome::Kind::kBroken) return std::nullopt;
  return fail_halfway([&] {
    RefusedCall refused_call(call, kExecutionFailed, Origin::kUnasked, explain(call, request));
    refused_call.refuse(method_of(*step), outcome.reason);
    refused_call.fail();
  });
}

}  // namespace

int serve_refused(const api::Call& call, int status, const ParsedCall& parsed, const Shape& shape) {
  if (!parsed) return reject_call(call, status, Origin::kRefused, parsed.error());
  if (const auto served = serve_as_before(call, *parsed, shape)) return *served;
  return apply_plan(call, status, Origin::kRefused, *parsed, shape);
}

std::optional<int> serve_unasked(const api::Call& call, const ParsedCall& parsed,
                                 const Shape& shape, bool must) {
  if (!parsed) {
    if (!must || parsed.error().kind == Rejection::Kind::kInvalid) return std::nullopt;
    return reject_call(call, kNotSupported, Origin::kUnasked, parsed.error());
  }
  if (const auto status = serve_as_before(call, *parsed, shape)) return status;
  if (!must) return std::nullopt;
  return apply_plan(call, kNotSupported, Origin::kUnasked, *parsed, shape);
}

}  // namespace gpushim::blas
