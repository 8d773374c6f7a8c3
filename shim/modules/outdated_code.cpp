#include "modules/outdated_code.hpp"

#include <algorithm>

#include "capability/answers.hpp"
#include "modules/module_plan.hpp"
#include "modules/pack_kernels.hpp"
#include "trace/settings.hpp"

namespace gpushim::modules {
namespace {

const RepairedModule* repaired_on(const LoadedModule& module, const real::Device& device) {
  const auto on_gpu = module.by_gpu.find(device.sm);
  return on_gpu != module.by_gpu.end() ? on_gpu->second.repaired.get() : nullptr;
}

bool is_in_use(const LoadedModule& module, const real::Device& device) {
  if (trace::settings().repair != plan::Mode::kSafe || module.source.is_nvidia_library())
    return false;
  const auto on_gpu = module.by_gpu.find(device.sm);
  return module.ran_as_given || module.from_packs.contains(device.sm) ||
         (on_gpu != module.by_gpu.end() && on_gpu->second.refused_with == 0);
}

Arch target_of_plan(const plan::Plan& plan) { return plan.image ? plan.image->arch : Arch(); }

bool is_outdated_by(const LoadedModule& module, const real::Device& device,
                    plan::ReportedSm answer) {
  if (const auto from_packs = module.from_packs.find(device.sm);
      from_packs != module.from_packs.end() && from_packs->second->assumed_other_than(answer.sm))
    return true;
  const RepairedModule* repaired = repaired_on(module, device);
  if (repaired != nullptr ? repaired->has_no_code() : !answer.altered) return false;
  const auto code = module.source.code();
  if (!code) return true;  // its bytes are gone, so nothing shows that it is the same
  if (!*code) return false;
  const plan::Machine machine = machine_for(device);
  const plan::Plan now = plan::plan_for(**code, machine, {.reported = answer}).whole;
  const plan::Plan before =
      repaired != nullptr ? repaired->planned().whole() : plan::plan_for(**code, machine, {}).whole;
  return !now.not_repaired.empty() || target_of_plan(now) != target_of_plan(before);
}

}  // namespace

bool would_outdate_code(const capability::Group& group, const real::Device& device,
                        plan::ReportedSm answer) {
  return std::ranges::any_of(registry().all_modules(), [&](const auto& module) {
    if (!group.has(module->source.host_file())) return false;
    const std::lock_guard lock(module->mutex);
    return is_in_use(*module, device) && is_outdated_by(*module, device, answer);
  });
}

void stop_if_outdated(LoadedModule& module, const real::Device& device) {
  const std::lock_guard lock(module.mutex);
  if (!is_in_use(module, device)) return;
  const RepairedModule* repaired = repaired_on(module, device);
  const int assumed_sm = repaired != nullptr ? repaired->planned().whole().assumed_sm : 0;
  const auto answer = capability::reported_to(module.source.host_file(), device, assumed_sm);
  if (!answer || !is_outdated_by(module, device, *answer)) return;
  const int earlier = module.stopped_on.exchange(device.sm);
  if (earlier != 0 && earlier != device.sm) module.stopped_on = LoadedModule::kEveryKind;
  watch_launches();
}

void stop_outdated_code(const real::Device& device) {
  for (const auto& module : registry().all_modules()) stop_if_outdated(*module, device);
}

}  // namespace gpushim::modules
