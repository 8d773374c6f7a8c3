#include "modules/module_plan.hpp"

#include "cache/failed_checks.hpp"
#include "capability/answers.hpp"
#include "libraries/packages.hpp"
#include "trace/settings.hpp"

namespace gpushim::modules {
namespace {

// With -rdc, the objects hold the PTX and the main fat binary the linked machine code.
std::vector<image::Image> all_images(const plan::Code& code) {
  std::vector<image::Image> images = code.main.images;
  for (const image::Container& object : code.objects) {
    images.insert(images.end(), object.images.begin(), object.images.end());
  }
  return images;
}

// Code that was made at run time does not come from the package that loaded it.
std::optional<plan::Package> package_to_reinstall(const Source& source) {
  return source.in_memory() ? std::nullopt : libraries::package_to_reinstall(source.file());
}

}  // namespace

bool ModulePlan::overrules_driver() const {
  const bool altered = policy.reported && policy.reported->altered;
  return !whole().cause.empty() && whole().image && !policy.is_nvidia_library &&
         policy.mode != plan::Mode::kOff && (altered || pretending());
}

ModulePlan plan_without_code(const Source& source, const real::Device& device) {
  ModulePlan planned{device,
                     machine_for(device),
                     {.mode = trace::settings().repair,
                      .is_nvidia_library = source.is_nvidia_library(),
                      .skips = skips_for(source.file())}};
  planned.policy.skips.failed = &cache::failed_families(device);
  planned.packs = packs_named() && planned.policy.mode != plan::Mode::kOff &&
                  !source.is_nvidia_library() &&
                  !trace::turned_off(plan::method::kPack, {}, source.file());
  return planned;
}

std::optional<ModulePlan> plan_module(const Source& source, const real::Device& device) {
  auto code = source.code();
  if (!code) return std::nullopt;
  ModulePlan planned = plan_without_code(source, device);
  if (*code) {
    planned.code = **std::move(code);
    planned.plan = plan::plan_for(planned.code, planned.machine, planned.policy);
    // Finding a file's group takes time, which healthy code in a healthy process need not spend.
    const int assumed_sm = planned.whole().assumed_sm;
    if (!source.is_nvidia_library() && (assumed_sm != 0 || capability::any_capability_altered()))
      planned.policy.reported = capability::reported_to(source.host_file(), device, assumed_sm);
    if (planned.policy.reported)
      planned.plan = plan::plan_for(planned.code, planned.machine, planned.policy);
  } else {
    planned.damage = code->error();
  }
  if (plan::Plan& plan = planned.plan.whole;
      packs_named() && !plan.cause.empty() && plan.methods.empty()) {
    const auto reason = trace::turned_off(plan::method::kPack, {}, source.file());
    if (reason && !plan.not_repaired.starts_with(*reason))
      plan.not_repaired = trim(fmt::format("{}. {}", *reason, plan.not_repaired));
  }
  return planned;
}

void reconsider(ModulePlan& planned, int status, std::string_view jit_log) {
  if (planned.plan.objects.empty() && status == CUDA_ERROR_INVALID_PTX &&
      plan::log_shows_old_ptx(jit_log))
    plan::plan_for_old_ptx(planned.plan.whole, planned.policy);
  const plan::Plan& plan = planned.whole();
  if (!plan.cause.empty() || !plan.image || planned.policy.is_nvidia_library) return;
  if (const auto content = image::unpack(*plan.image); !content) planned.damage = content.error();
}

trace::Subject subject_of(const Source& source, const ModulePlan& planned) {
  return {planned.device, real::driver_version(),
          trace::Module{source.file(), source.in_memory(), all_images(planned.code)}};
}

std::optional<plan::Diagnosis> diagnosis_of(const Source& source, const ModulePlan& planned) {
  if (planned.damage) return plan::explain_damage(source.file(), *planned.damage);
  if (planned.whole().cause.empty()) return std::nullopt;
  const auto images = all_images(planned.code);
  plan::Scene scene = scene_of(source, planned);
  scene.images = images;
  auto diagnosis = plan::explain(planned.whole(), scene);
  diagnosis.not_repaired = planned.whole().not_repaired;
  return diagnosis;
}

plan::Scene scene_of(const Source& source, const ModulePlan& planned) {
  return {source.file(),     {}, planned.device.name, planned.machine, package_to_reinstall(source),
          planned.heard_sm()};
}

std::string native_build_advice(const Source& source) {
  const auto device = real::current_device();
  if (!device) return {};
  return plan::native_build_advice(source.file(), package_to_reinstall(source),
                                   machine_for(*device));
}

bool keeps_to_capability(const Source& source, const ModulePlan& planned) {
  return planned.whole().assumed_sm == 0 ||
         capability::note_retargeted(source.host_file(), planned.device,
                                     plan::alteration_for(planned.whole(), planned.machine.sm),
                                     planned.policy.reported) ||
         planned.policy.mode == plan::Mode::kAll;
}

}  // namespace gpushim::modules
