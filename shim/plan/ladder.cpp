#include "plan/ladder.hpp"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "image/kept_ptx.hpp"
#include "plan/releases.hpp"
#include "plan/sibling.hpp"
#include "ptx/targets.hpp"

namespace gpushim::plan {
namespace {

using image::Container;
using image::Image;
using image::Kind;

constexpr int kLowestTarget = 50;
constexpr std::string_view kTurnedOff = "Repairs are turned off by GPUSHIM_REPAIR=off.";

bool too_new(const Image& image, const Machine& machine) {
  if (image.kind == Kind::kPtx) return image.ptx_version > max_ptx(machine.driver);
  // CUDA 12 writes ABI 8 only from sm_100, so below that it marks a cubin of CUDA 13.
  return image.elf_abi >= 8 &&
         machine.driver < (image.arch.sm < 100 ? Version{13, 0} : kFirstWithElfAbi8);
}

bool packed_too_new(const Container& container, const Machine& machine) {
  return machine.driver < kFirstWithZstd &&
         std::ranges::count(container.images, image::Compression::kZstd, &Image::compression) > 0;
}

// The newest PTX that only its lock keeps from this GPU, else the oldest that is for a newer one.
const Image* nearest_ptx(const Container& container, const Machine& machine) {
  const auto distance = [&](const Image& image) {
    return std::tuple(image.arch.sm > machine.sm, std::abs(image.arch.sm - machine.sm),
                      image.arch.lock);
  };
  const Image* best = nullptr;
  for (const Image& image : container.images) {
    if (image.kind != Kind::kPtx || !machine.allowed.ptx) continue;
    if (best == nullptr || distance(image) < distance(*best)) best = &image;
  }
  return best;
}

// Why the driver refuses the container, and the image that a repair would start from.
Plan diagnose(const Container& container, const Machine& machine) {
  const auto plan = [](Cause cause, int status, const Image* image) {
    return Plan{cause, status, image != nullptr ? std::optional(*image) : std::nullopt};
  };
  const Image* chosen = image::choose(container, machine.sm, machine.allowed);
  if (chosen == nullptr) {
    const Image* ptx = nearest_ptx(container, machine);
    if (ptx == nullptr) return plan(cause::kNoCodeForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU, nullptr);
    return plan(ptx->arch.sm > machine.sm ? cause::kPtxTargetTooHigh : cause::kPtxArchLocked,
                container.fat ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_ERROR_INVALID_PTX, ptx);
  }
  if (chosen->kind == Kind::kCubin && too_new(*chosen, machine)) {
    const Image* ptx = image::choose(container, machine.sm, {false, machine.allowed.ptx});
    return plan(cause::kDriverTooOld, CUDA_ERROR_INVALID_IMAGE, ptx);
  }
  if (packed_too_new(container, machine)) {
    return plan(cause::kCompressionTooNew, CUDA_ERROR_INVALID_IMAGE, chosen);
  }
  if (too_new(*chosen, machine))
    return plan(cause::kPtxTooNew, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, chosen);
  if (!container.fat && chosen->kind == Kind::kPtx &&
      ptx::predates_target(chosen->ptx_version, chosen->arch.sm))
    return plan(cause::kPtxTooOld, CUDA_ERROR_INVALID_PTX, chosen);
  return plan({}, 0, chosen);
}

const Image* usable_sibling(const Container& container, const Machine& machine) {
  const Image* sibling = machine.allowed.cubin ? sibling_image(container, machine.sm) : nullptr;
  return sibling != nullptr && !too_new(*sibling, machine) ? sibling : nullptr;
}

bool same(const Image& left, const std::optional<Image>& right) {
  return right && left.payload.text().data() == right->payload.text().data();
}

// The capability rule: the device half must be the one that the host half chose its sizes for.
void follow_altered_answer(Plan& plan, const Container& container, const Machine& machine,
                           const Policy& policy) {
  const int told = policy.told->sm;
  const Image* wanted = image_as_told(container, machine, told);
  if (const Image* sibling = usable_sibling(container, machine);
      wanted == nullptr && policy.mode == Mode::kAll && sibling != nullptr &&
      sibling->arch.sm == told) {
    wanted = sibling;
  }
  if (wanted != nullptr ? same(*wanted, plan.image) : policy.mode == Mode::kAll) return;
  if (plan.cause.empty())
    plan = {cause::kCapabilityAltered, CUDA_ERROR_NO_BINARY_FOR_GPU, plan.image};
  if (wanted != nullptr) {
    plan.image = *wanted;
  } else if (plan.image) {
    plan.withheld = cat("The program has been told that this GPU is sm_", told,
                        ", and this module has no PTX that such a GPU would run. "
                        "GPUSHIM_REPAIR=all would run the nearest code regardless.");
  }
}

std::vector<Method> methods_for(const Plan& plan, const Container& container,
                                const Machine& machine) {
  const Image& image = *plan.image;
  std::vector<Method> methods;
  if (packed_too_new(container, machine)) methods.push_back(method::kDecompress);
  if (image.kind == Kind::kPtx && !image.arch.ptx_runs_on(machine.sm)) {
    if (machine.sm < kLowestTarget) return {};
    methods.push_back(method::kLowerTarget);
  } else if (image.kind == Kind::kCubin && !image.arch.cubin_runs_on(machine.sm)) {
    methods.push_back(method::kSibling);
  } else if (image.kind == Kind::kPtx &&
             (too_new(image, machine) || plan.cause == cause::kDriverTooOld)) {
    methods.push_back(method::kLowerVersion);
  } else if (methods.empty()) {
    methods.push_back(method::kLowerTarget);  // the image is too old, or not the driver's pick
  }
  return methods;
}

// The usual ladder, from PTX that the driver does not see.
void start_from_kept_ptx(Plan& plan, const Container& kept, const Machine& machine,
                         const Policy& policy) {
  const Plan onward = plan_for(kept, machine, policy);
  plan.image = onward.image;
  plan.withheld = policy.mode == Mode::kOff ? kTurnedOff : onward.withheld;
  if (!plan.withheld.empty() || (!onward.cause.empty() && onward.methods.empty())) return;
  plan.methods = onward.methods;
  plan.methods.insert(plan.methods.begin(), method::kRecoverPtx);
}

// For machine code that does not run here and has no PTX beside it.
void plan_without_ptx(Plan& plan, const Container& container, const Machine& machine,
                      const Policy& policy) {
  const auto needed = first_release_with_gpu(machine.sm);
  if (container.compilation && needed && container.compilation->compiler < *needed) {
    plan.cause = cause::kCompilerTooOld;
    plan.compiler = container.compilation->compiler;
  }
  const Container kept = machine.allowed.ptx ? image::kept_ptx(container) : Container{};
  if (!kept.images.empty()) return start_from_kept_ptx(plan, kept, machine, policy);
  const Image* sibling = usable_sibling(container, machine);
  if (sibling == nullptr) return;
  if (policy.mode == Mode::kAll) {
    plan.image = *sibling;
    plan.methods = methods_for(plan, container, machine);
  } else if (policy.mode == Mode::kSafe) {
    plan.withheld = cat("GPUSHIM_REPAIR=all would try its machine code for ", sibling->arch.text(),
                        ", relabelled, which no such GPU has confirmed.");
  }
}

// The target of the plan's image, unless that is what a host half which hears `gpu` expects.
int unexpected_target(const Plan& plan, const Container& container, const Machine& machine,
                      int gpu) {
  if (plan.cause.empty() || !plan.image || plan.image->arch.sm == gpu) return 0;
  const int target = plan.image->arch.sm;
  // A lone image comes from a compiler that ran here. Source that is compiled for an older GPU is
  // ordinary forward compatibility.
  if (!container.fat && target < gpu) return 0;
  const Image* picked = image::choose(container, gpu, machine.allowed);
  return picked != nullptr && picked->arch.sm == target ? 0 : target;
}

// The other half of the rule: a host half that can have heard the truth gets no other GPU's code.
void respect_truth(Plan& plan, const Container& container, const Machine& machine, Told told) {
  const int gpu = told.altered ? machine.sm : told.sm;
  if (plan.methods.empty() || unexpected_target(plan, container, machine, gpu) == 0) return;
  plan.methods.clear();
  plan.withheld =
      cat(told.unseen ? "The program can learn, where gpushim cannot change the answer (as under "
                        "RTLD_DEEPBIND, or without LD_PRELOAD), that this GPU is sm_"
                      : "The program has been told that this GPU is sm_",
          gpu, ", and may have chosen sizes that code for ", plan.image->arch.text(),
          " does not expect. GPUSHIM_REPAIR=all would run that code regardless.");
}

}  // namespace

bool Plan::uses(Method method) const { return std::ranges::count(methods, method) > 0; }

const Image* image_as_told(const Container& container, const Machine& machine, int told) {
  const Image* picked = image::choose(container, told, machine.allowed);
  if (picked == nullptr || picked->kind == Kind::kPtx) return picked;
  if (picked->arch.cubin_runs_on(machine.sm) && !too_new(*picked, machine)) return picked;
  const auto same_source = std::ranges::find_if(container.images, [&](const Image& image) {
    return image.kind == Kind::kPtx && image.arch == picked->arch;
  });
  return same_source != container.images.end() ? &*same_source : nullptr;
}

Plan plan_for(const Container& container, const Machine& machine, const Policy& policy) {
  Plan plan = diagnose(container, machine);
  if (policy.closed) {
    if (!plan.cause.empty() && plan.image)
      plan.withheld = "gpushim does not rewrite NVIDIA's libraries.";
    return plan;
  }
  const auto& told = policy.told;
  if (told && told->altered) follow_altered_answer(plan, container, machine, policy);
  if (!plan.image) {
    plan_without_ptx(plan, container, machine, policy);
  } else if (!plan.cause.empty() && plan.withheld.empty()) {
    if (policy.mode == Mode::kOff) {
      plan.withheld = kTurnedOff;
    } else {
      plan.methods = methods_for(plan, container, machine);
    }
  }
  plan.assumed_sm = unexpected_target(plan, container, machine, machine.sm);
  if (told && (!told->altered || told->unseen) && policy.mode == Mode::kSafe)
    respect_truth(plan, container, machine, *told);
  return plan;
}

// What ptxas says of PTX that needs a newer header, or newer forms of its warp instructions.
constexpr auto kSignsOfOldPtx =
    std::to_array<std::string_view>({"without '.sync'", "does not support .target",
                                     "requires PTX ISA .version", "requires .target"});

void reconsider(Plan& plan, int status, std::string_view jit_log, const Policy& policy) {
  if (!plan.cause.empty() || !plan.image || plan.image->kind != Kind::kPtx) return;
  const auto is_in_log = [&](std::string_view sign) { return jit_log.find(sign) != jit_log.npos; };
  if (status != CUDA_ERROR_INVALID_PTX || std::ranges::none_of(kSignsOfOldPtx, is_in_log)) return;
  plan.cause = cause::kPtxTooOld;
  plan.status = status;
  if (policy.mode != Mode::kOff && !policy.closed) plan.methods = {method::kLowerTarget};
}

CodePlan plan_for(const Code& code, const Machine& machine, const Policy& policy) {
  CodePlan result{plan_for(code.main, machine, policy), {}};
  const bool main_serves = result.whole.cause.empty() || !result.whole.methods.empty();
  // The objects' PTX comes before a sibling's machine code.
  const bool objects_do_better =
      result.whole.uses(method::kSibling) &&
      std::ranges::all_of(code.objects, [&](const Container& object) {
        return object.images.empty() || nearest_ptx(object, machine) != nullptr;
      });
  if ((main_serves && !objects_do_better) || code.objects.empty()) return result;

  result.whole = {};
  for (const Container& object : code.objects) {
    const Plan& plan = result.objects.emplace_back(
        object.images.empty() ? Plan{} : plan_for(object, machine, policy));
    const bool stuck = !result.whole.cause.empty() && result.whole.methods.empty();
    if (plan.cause.empty() || stuck) continue;
    if (result.whole.cause.empty() || plan.methods.empty()) result.whole = plan;
    result.whole.assumed_sm = std::max(result.whole.assumed_sm, plan.assumed_sm);
    for (const Method method : plan.methods) {
      if (!result.whole.uses(method)) result.whole.methods.push_back(method);
    }
  }
  return result;
}

}  // namespace gpushim::plan
