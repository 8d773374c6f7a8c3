#include "driver/treatment.hpp"

#include "trace/skips.hpp"

namespace gpushim::driver {

void add_treatments(Treatments& treatments, const repair::Candidate& candidate,
                    const plan::Plan& plan, int status) {
  const Arch from = plan.image->arch;
  const bool retargeted = plan.uses(plan::method::kLowerTarget);
  const bool relabelled = plan.uses(plan::method::kSibling);
  for (const ptx::Outcome& kernel : candidate.translation.kernels) {
    Treatment& treatment = treatments[kernel.name] = {
        .original_sm = relabelled ? candidate.translation.source_sm : from.sm,
        .serialised = kernel.griddepcontrol_removed,
        .emulated = join(kernel.slow, ", "),
        .status = status,
        .cause = plan.cause};
    if (relabelled) treatment.method = plan::method::kSibling;
    if (kernel.refusal) {
      treatment.refusal = cat(kernel.refusal->instruction, ": ", kernel.refusal->reason);
      treatment.left_out = true;
    } else if (kernel.stub && retargeted) {
      treatment.refusal =
          cat("it is a stub in the PTX for ", from.text(), ", and would not do its work");
    }
  }
}

std::optional<Treatment> skipped(const std::vector<plan::Method>& methods,
                                 const std::string& kernel, const std::string& file,
                                 plan::Cause cause, int status) {
  for (const plan::Method method : methods) {
    if (const auto reason = trace::turned_off(method, kernel, file)) {
      return Treatment{
          .refusal = *reason, .left_out = true, .status = status, .cause = cause, .method = method};
    }
  }
  return std::nullopt;
}

std::optional<Error> compiler_skipped(const repair::Candidate& candidate, const std::string& file) {
  if (candidate.translation.compiler.empty()) return std::nullopt;
  const auto reason = trace::turned_off(plan::method::kCompile, {}, file);
  return reason ? std::optional(Error{*reason}) : std::nullopt;
}

std::string trap_module(repair::Target target, const std::string& kernel) {
  return cat(repair::empty_module(target), ".visible .entry ", kernel, "() { trap; }\n");
}

}  // namespace gpushim::driver
