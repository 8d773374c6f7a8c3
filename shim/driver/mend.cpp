#include "driver/mend.hpp"

#include <set>

#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "pack/inventory.hpp"
#include "plan/releases.hpp"
#include "plan/sibling.hpp"
#include "plan/statuses.hpp"
#include "repair/packages.hpp"
#include "trace/settings.hpp"

namespace gpushim::driver {
namespace {

std::string detail_of(plan::Method method, const Verdict& verdict) {
  const image::Image& image = *verdict.whole().image;
  if (method == plan::method::kDecompress) return cat("unpacked the image for ", image.arch.text());
  if (method == plan::method::kLowerVersion) {
    return cat("PTX ", image.ptx_version.text(), " to ",
               std::min(image.ptx_version, plan::max_ptx(verdict.machine.driver)).text());
  }
  return cat(image.arch.text(), " to sm_", verdict.machine.sm);
}

// A lazily loaded library may hide its error until a launch; loading it as a module shows it now.
std::optional<Trouble> confirm(const Verdict& verdict, int status) {
  Trouble trouble{verdict.whole().status, !plan::is_image_error(status)};
  if (!trouble.inferred) trouble.status = status;
  if (verdict.overrules_driver() || !verdict.plan.objects.empty() ||
      !has_context_on(verdict.device.sm))
    return trouble;
  const Loader::Loaded answer = probe(verdict.code.main.bytes);
  if (answer.status == 0 && trouble.inferred) return std::nullopt;
  if (trouble.inferred && plan::is_image_error(answer.status)) trouble.status = answer.status;
  trouble.jit_log = answer.log;
  return trouble;
}

bool packs_may_serve(const Verdict& verdict) {
  return verdict.packs && !verdict.whole().cause.empty() && !verdict.damage;
}

// True also if the code cannot be read.
bool may_have_managed_variables(const Verdict& verdict) {
  if (verdict.code.main.images.empty() && verdict.code.objects.empty()) return false;
  const auto& planned = verdict.whole().image;
  const image::Image* image = planned ? &*planned : pack::lightest_image(verdict.code.main);
  const auto inventory = image != nullptr ? pack::inventory_of(*image) : Error{};
  return !inventory || std::ranges::any_of(inventory->variables,
                                           [](const auto& one) { return one.second.managed; });
}

std::string advice_for(const trace::Subject& subject) {
  if (!subject.module || !subject.device)
    return "Install a build that was made for this GPU and driver.";
  const std::string& file = subject.module->file;
  return plan::native_build_advice(
      file, subject.module->in_memory ? std::nullopt : repair::package_to_reinstall(file),
      machine_for(*subject.device));
}

}  // namespace

bool needs_attention(const Verdict& verdict) {
  return !verdict.whole().methods.empty() || verdict.overrules_driver() || packs_may_serve(verdict);
}

// The host and every GPU share one instance of a managed variable, and a stand-in would have
// another. An old runtime does the sharing as it loads the module, so there even GPUs of one kind
// would each have their own.
std::optional<std::string> split_variables(const Unit& unit, const Verdict& verdict) {
  const bool old_runtime = unit.asked_for_everything;
  const bool several =
      old_runtime ? real::devices().size() > 1 : unit.health == Unit::Health::kTroubledOnSomeGpus;
  if (!several || !may_have_managed_variables(verdict)) return std::nullopt;
  return cat("its managed variables cannot be shared ",
             old_runtime ? "between GPUs under a runtime before CUDA 12. Choose one"
                         : "with the GPUs that need other code. Choose one kind",
             " with CUDA_VISIBLE_DEVICES.");
}

bool keeps_to_capability(const Source& source, const Verdict& verdict) {
  const int from = verdict.whole().assumed_sm;
  return from == 0 ||
         note_retargeted(source.host_file(), verdict.device, from, verdict.policy.told) ||
         verdict.policy.mode == plan::Mode::kAll;
}

std::optional<trace::EventId> attempt_repair(
    const api::Call& call, const Source& source, const Verdict& verdict, const Trouble& trouble,
    const std::function<Repaired()>& repair,
    const std::function<bool(const StandIn::Refusal&)>& defer) {
  const plan::Plan& plan = verdict.whole();
  const bool may_defer = defer && packs_may_serve(verdict);
  if (plan.methods.empty() && !may_defer &&
      !trace::worth_recording(call, trouble.status, source.closed()))
    return std::nullopt;
  trace::Failure failure = failure_of(call, trouble.status);
  failure.subject = subject_of(source, verdict);
  failure.diagnosis = diagnosis_of(source, verdict).value_or(failure.diagnosis);
  failure.expected = source.closed();
  failure.inferred = trouble.inferred;
  failure.jit_log = trouble.jit_log;
  const trace::EventId id = trace::record_failure(failure);
  trace::Action action{call.function(), id, failure.subject,
                       plan.cause.empty() ? failure.diagnosis.cause : plan.cause};

  Repaired repaired = plan.methods.empty() ? StandIn::Refusal{plan.withheld} : repair();
  if (repaired && !keeps_to_capability(source, verdict)) {
    repaired = StandIn::Refusal{std::string(kCapabilityAskedMeanwhile)};
  }
  if (repaired) {
    for (const plan::Method method : *repaired) {
      action.method = method;
      action.detail = detail_of(method, verdict);
      trace::record_repair(action);
    }
    trace::say(failure.diagnosis.message + " Repaired.",
               {failure.diagnosis.message + " Repaired.",
                plan.uses(plan::method::kSibling) ? std::string(plan::kSiblingCaveat) : ""});
    return id;
  }

  if (may_defer && defer(repaired.error())) return id;
  const auto& [reason, kernels] = repaired.error();
  for (const auto& [name, treatment] : kernels) {
    trace::Subject subject = failure.subject;
    subject.kernel = name;
    refuse_kernel(call, subject, treatment, id);
  }
  if (!reason.empty() && kernels.empty()) {
    action.method = plan.methods.empty() ? "" : plan.methods.back();
    action.detail = reason;
    trace::record_refusal(action);
  }
  failure.diagnosis.not_repaired = reason;
  leave_standing(failure, id);
  return std::nullopt;
}

Side& mend(const api::Call& call, Unit& unit, Verdict verdict, const Trouble& trouble) {
  reconsider(verdict, trouble.status, trouble.jit_log);
  heed_skips(verdict.plan.whole, unit.source.file());
  Side& side = unit.sides[verdict.device.sm];
  const auto split = split_variables(unit, verdict);
  if (split && packs_may_serve(verdict) && verdict.whole().withheld.empty())
    verdict.plan.whole.withheld = *split;
  const auto repair = [&]() -> Repaired {
    if (split) return StandIn::Refusal{*split};
    auto made = StandIn::make(unit.source, verdict, unit.loader, trouble.status);
    if (!made) return made.error();
    side.stand_in = *std::move(made);
    return side.stand_in->methods();
  };
  const auto defer = [&](const StandIn::Refusal& refusal) {
    if (split) return false;
    auto made = StandIn::make_hollow(unit.source, verdict, unit.loader, trouble.status, refusal);
    if (!made) return false;
    if (side.stand_in) side.stand_in->unload_all_but(nullptr);
    side.stand_in = *std::move(made);
    return true;
  };
  const auto failure = attempt_repair(call, unit.source, verdict, trouble, repair, defer);
  if (failure) {
    side.stand_in->failure = *failure;
  } else {
    if (side.stand_in) side.stand_in->unload_all_but(nullptr);
    side = {.refused_with =
                verdict.overrules_driver() || unit.handle_is_anchor ? trouble.status : 0};
  }
  return side;
}

Unit::Health health_of_library(Unit& unit) {
  if (unit.health != Unit::Health::kUnjudged) return unit.health;
  const bool left_alone = unit.source.closed() || unit.from_link;
  std::set<int> kinds;
  bool troubled = unit.handle_is_anchor;
  for (const real::Device& device : left_alone ? std::vector<real::Device>() : real::devices()) {
    if (!kinds.insert(device.sm).second) continue;
    const auto verdict = judge(unit.source, device);
    troubled = troubled || (verdict && needs_attention(*verdict));
  }
  unit.ran_as_given = !troubled && !left_alone;
  return unit.health = !troubled          ? Unit::Health::kFine
                       : kinds.size() > 1 ? Unit::Health::kTroubledOnSomeGpus
                                          : Unit::Health::kTroubled;
}

Side* side_of_library(const api::Call& call, Unit& unit, const real::Device& device, int status) {
  if (const auto known = unit.sides.find(device.sm); known != unit.sides.end())
    return &known->second;
  // Of PTX that seemed fit, only the driver's log can tell whether it is merely too old.
  const bool rejected = status == CUDA_ERROR_INVALID_PTX && !unit.source.closed();
  if (health_of_library(unit) == Unit::Health::kFine && !rejected) return nullptr;
  auto verdict = judge(unit.source, device);
  if (verdict && unit.handle_is_anchor && verdict->whole().cause.empty()) {
    // The original never loaded, so a GPU that it suits needs a copy of its own.
    auto copy = StandIn::make(unit.source, *verdict, unit.loader, CUDA_ERROR_NO_BINARY_FOR_GPU);
    return &(unit.sides[device.sm] =
                 copy ? Side{*std::move(copy)} : Side{nullptr, CUDA_ERROR_NO_BINARY_FOR_GPU});
  }
  const bool suspect = verdict && (needs_attention(*verdict) || rejected || unit.handle_is_anchor);
  const auto trouble = suspect ? confirm(*verdict, status) : std::nullopt;
  if (!trouble) return &unit.sides[device.sm];
  Side& side = mend(call, unit, *std::move(verdict), *trouble);
  // The failure has been recorded once, here; the program must hear of it at once.
  if (!side.stand_in) side.refused_with = trouble->status;
  return &side;
}

int refuse_kernel(const api::Call& call, trace::Subject subject, const Treatment& treatment,
                  trace::EventId failure) {
  const std::string heading = cannot_run(subject);
  const std::string_view reason = first_line(treatment.refusal);
  const std::vector<std::string> lines = {heading, treatment.trouble,
                                          cat(reason, reason.ends_with('.') ? "" : "."),
                                          advice_for(subject)};
  if (trace::worth_recording(call, treatment.status, false)) {
    trace::record_refusal({call.function(), failure, std::move(subject), treatment.cause,
                           treatment.method, treatment.refusal});
  }
  trace::say(heading, lines);
  return treatment.status;
}

}  // namespace gpushim::driver
