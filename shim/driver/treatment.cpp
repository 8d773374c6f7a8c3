#include "driver/treatment.hpp"

namespace gpushim::driver {

void add_treatments(Treatments& treatments, const repair::Candidate& candidate,
                    const plan::Plan& plan, int status) {
  const Arch from = plan.image->arch;
  const bool retargeted = plan.uses(plan::method::kLowerTarget);
  for (const ptx::Outcome& kernel : candidate.translation.kernels) {
    Treatment& treatment = treatments[kernel.name] = {.original_sm = from.sm,
                                                      .serialised = kernel.griddepcontrol_removed,
                                                      .emulated = join(kernel.slow, ", "),
                                                      .status = status,
                                                      .cause = plan.cause};
    if (kernel.refusal) {
      treatment.refusal = cat(kernel.refusal->instruction, ": ", kernel.refusal->reason);
      treatment.left_out = true;
    } else if (kernel.stub && retargeted) {
      treatment.refusal =
          cat("it is a stub in the PTX for ", from.text(), ", and would not do its work");
    }
  }
}

}  // namespace gpushim::driver
