#include "blas/serve.hpp"

#include "base/text.hpp"
#include "blas/incident.hpp"
#include "blas/steps.hpp"

namespace gpushim::blas {
namespace {

using Origin = Incident::Origin;

plan::Diagnosis explain(const api::Call& call, const Request& request) {
  if (!forced_method().empty()) {
    return {plan::cause::kCublasUnsupportedCall,
            cat("GPUSHIM_FORCE_GEMM sends ", call.function().name(), " (", types_of(request.gemm),
                ") to a fallback."),
            "Unset GPUSHIM_FORCE_GEMM."};
  }
  return request.wrong_major ? explain_old_library(call, "computeType")
                             : explain_refusal(call, request.gemm);
}

int climb(const api::Call& call, int status, Origin origin, const Request& request,
          const Shape& shape) {
  const plan::Method forced = forced_method();
  const auto withheld =
      request.chose_algorithm && forced.empty() ? left_to_program() : std::nullopt;
  const bool expected =
      withheld.has_value() && !request.wrong_major && has_own_fallback(request.gemm);
  Incident incident(call, status, origin, explain(call, request), expected);
  const std::string topic = types_of(request.gemm);
  for (const auto& [step, method, detail] : kSteps) {
    if (!forced.empty() && method != forced) continue;
    if (step == Step::kBridge && !request.wrong_major) continue;
    if (step != Step::kBridge && withheld) {
      incident.refuse(method, *withheld);
      break;
    }
    if (const auto reason = forbidden(call, method)) {
      incident.refuse(method, *reason, true);
      continue;
    }
    const Outcome outcome = run_step(request, step);
    if (outcome.kind == Outcome::Kind::kDone) {
      remember(shape, step);
      incident.repaired(method, detail, topic);
      return 0;
    }
    if (outcome.kind != Outcome::Kind::kNotApplicable) incident.refuse(method, outcome.reason);
    if (outcome.kind == Outcome::Kind::kBroken) {
      // Not the refusal's status: a program would answer that by trying again on a changed C.
      incident.stand();
      return kExecutionFailed;
    }
  }
  return incident.stand();
}

}  // namespace

int serve_refused(const api::Call& call, int status, const Reading& reading, const Shape& shape) {
  if (!reading) return turn_down(call, status, Origin::kRefused, reading.error());
  return climb(call, status, Origin::kRefused, *reading, shape);
}

std::optional<int> serve_unasked(const api::Call& call, const Reading& reading, const Shape& shape,
                                 bool must) {
  if (!reading) {
    if (!must || reading.error().kind == Obstacle::Kind::kInvalid) return std::nullopt;
    return turn_down(call, kNotSupported, Origin::kUnasked, reading.error());
  }
  if (const auto step = recall(shape)) {
    const Outcome outcome = run_step(*reading, *step);
    if (outcome.kind == Outcome::Kind::kDone) return 0;
    if (outcome.kind == Outcome::Kind::kBroken) {
      Incident incident(call, kExecutionFailed, Origin::kUnasked, explain(call, *reading));
      incident.refuse(kSteps[static_cast<int>(*step)].method, outcome.reason);
      return incident.stand();
    }
  }
  if (!must) return std::nullopt;
  return climb(call, kNotSupported, Origin::kUnasked, *reading, shape);
}

}  // namespace gpushim::blas
