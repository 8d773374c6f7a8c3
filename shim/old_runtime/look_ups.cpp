#include "old_runtime/look_ups.hpp"

#include "modules/replacements.hpp"
#include "repair/repair_module.hpp"

namespace gpushim::old_runtime {
namespace {

modules::RepairedModule* repaired_module_for(const api::Call& call, modules::LoadedModule& module) {
  const auto device = real::current_device();
  auto planned = device ? modules::plan_module(module.source, *device) : std::nullopt;
  if (!planned) return nullptr;
  const bool suits = planned->whole().cause.empty();
  const repair::LoadFailure fault{suits ? CUDA_ERROR_NO_BINARY_FOR_GPU : planned->whole().status,
                                  true};
  if (suits) {
    // Only another kind of GPU needed the repair.
    const auto split = repair::split_variables(module, *planned);
    auto copy =
        split ? modules::RepairedModule::Refusal{*split}
              : modules::RepairedModule::make(module.source, *planned, module.loader, fault.status);
    if (copy) return (module.by_gpu[device->sm].repaired = *std::move(copy)).get();
    planned->plan.whole.not_repaired = copy.error().reason;
  }
  return repair::repair_module(call, module, *std::move(planned), fault).repaired.get();
}

// The runtime's own lock keeps two threads from asking about a new module at once.
std::shared_ptr<const modules::HandleInfo> adopt(const api::Call& call, void* handle) {
  const modules::Replacement* replacement = modules::replacement_in(handle);
  if (replacement == nullptr) return nullptr;
  const auto module = std::make_shared<modules::LoadedModule>();
  module->source = modules::Source::from_pointer(&replacement->original, call.caller());
  module->loader.context = real::current_context();
  module->handle = handle;
  module->handle_is_repaired = replacement->placeholder;
  module->asked_for_everything = true;
  module->linked = replacement->kernel_plans;
  modules::registry().add(
      handle, {module, replacement->placeholder ? repaired_module_for(call, *module) : nullptr});
  return modules::registry().find(handle);
}

}  // namespace

std::uint64_t look_up_in_any_module(api::Call& call, int slot, api::Handler handler) {
  if (!modules::any_code_replaced()) return handler(call);
  auto* handle = call.get<void*>(slot);
  auto known = modules::registry().find(handle);
  if (!known) known = adopt(call, handle);
  // The refusal has been explained. The placeholder's "not found" fails just the launches, where
  // another error might make the runtime give up altogether.
  const bool refused = known && known->module->asked_for_everything &&
                       known->module->handle_is_repaired && known->repaired == nullptr;
  return refused ? call.invoke() : handler(call);
}

}  // namespace gpushim::old_runtime
