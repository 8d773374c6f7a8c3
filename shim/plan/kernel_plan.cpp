#include "plan/kernel_plan.hpp"

#include "base/text.hpp"

namespace gpushim::plan {

KernelPlan plan_kernel(const Plan& plan, const std::string& name, const ptx::Outcome* outcome) {
  for (const Method method : plan.methods) {
    if (auto reason = plan.skips.forbid(method, name)) {
      return {.refusal = *std::move(reason),
              .left_out = true,
              .status = plan.status,
              .cause = plan.cause,
              .method = method};
    }
  }
  if (outcome == nullptr) return {};
  KernelPlan kernel_plan{.original_sm = plan.image->arch.sm,
                         .serialised = outcome->griddepcontrol_removed,
                         .emulated = join(outcome->slow, ", "),
                         .status = plan.status,
                         .cause = plan.cause,
                         .parameter_block = outcome->parameter_block,
                         .static_shared_bytes = outcome->static_shared_bytes};
  if (plan.image->kind == image::Kind::kCubin) kernel_plan.method = plan.methods.back();
  if (outcome->refusal) {
    kernel_plan.refusal =
        fmt::format("{}: {}", outcome->refusal->instruction, outcome->refusal->reason);
    kernel_plan.left_out = true;
  } else if (auto reason = plan.skips.forbid(outcome->families)) {
    kernel_plan.refusal = *std::move(reason);
    kernel_plan.left_out = true;
  } else if (outcome->stub && (plan.uses(method::kLowerTarget) || plan.uses(method::kLift))) {
    kernel_plan.refusal =
        fmt::format("it is a stub in the {} for {}, and would not do its work",
                    plan.uses(method::kLift) ? "machine code" : "PTX", plan.image->arch.text());
  }
  return kernel_plan;
}

KernelPlans plan_kernels(const Plan& plan, const Translation& translation) {
  KernelPlans kernel_plans;
  for (const ptx::Outcome& kernel : translation.kernels) {
    KernelPlan& kernel_plan = kernel_plans[kernel.name] = plan_kernel(plan, kernel.name, &kernel);
    if (translation.source_sm != 0) kernel_plan.original_sm = translation.source_sm;
  }
  return kernel_plans;
}

}  // namespace gpushim::plan
