#include "plan/methods/method.hpp"

// The PTX, with what this GPU or its driver lacks replaced. ptx/lower has the rules.
namespace gpushim::plan {

extern constinit const MethodRow kLowerTargetRow{
    .name = method::kLowerTarget,
    .is_needed = [](const Plan& plan, const image::Container&,
                    const Machine& machine) { return needs_rewriting(plan, machine.sm); },
    .make = [](const Plan& plan, Translator& translator,
               Selection selection) -> std::optional<Result<Translation>> {
      // Otherwise its turn comes only if the driver has refused the PTX as it is.
      const bool may_help =
          translator.image.kind == image::Kind::kPtx && !plan.skips.forbid(method::kLowerTarget);
      if (!may_help && !may_need_rewriting(plan, translator.target.sm, selection))
        return std::nullopt;
      return translator.lower(selection);
    }};

}  // namespace gpushim::plan
