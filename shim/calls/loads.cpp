#include "calls/loads.hpp"

#include <utility>

#include "calls/link.hpp"
#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "modules/outdated_code.hpp"
#include "modules/pack_kernels.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"
#include "repair/repair_module.hpp"
#include "repair/spill.hpp"

namespace gpushim::calls {
namespace {

enum class From { kPointer, kFile };

modules::JitOptions options_at(const api::Call& call, int names, int values, int count) {
  return {call.get<const CUjit_option*>(names), call.get<void**>(values),
          call.get<unsigned>(count)};
}

modules::Loader library_loader(const api::Call& call) {
  constexpr unsigned kMostLibraryOptions = 16;
  modules::Loader loader{.library = true, .options = options_at(call, 2, 3, 4)};
  for (unsigned i = 0; i < std::min(call.get<unsigned>(7), kMostLibraryOptions); ++i) {
    if (real::peek<int>(call.get<const int*>(5) + i) !=
        CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE)
      continue;
    loader.host_function_table = real::peek<void*>(call.get<void**>(6) + i).value_or(nullptr);
  }
  return loader;
}

std::string jit_log_for(const modules::ModulePlan& planned, int status) {
  const bool compiler_spoke =
      status == CUDA_ERROR_INVALID_PTX || status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (!compiler_spoke || planned.damage || planned.policy.is_nvidia_library) return {};
  return modules::probe(planned.code.main.bytes).log;
}

// If so, settle() has held the module to that capability.
bool hears_altered_capability(const modules::Source& source) {
  const auto device = capability::any_capability_altered() ? real::current_device() : std::nullopt;
  return device &&
         capability::reported_to(source.host_file(), *device).value_or(plan::ReportedSm{}).altered;
}

// Returns the status for the program. On success `module.handle` is what the program gets.
int settle(const api::Call& call, modules::LoadedModule& module, int status) {
  const bool may_overrule =
      !module.loader.library && (modules::pretending() || capability::any_capability_altered());
  if (const int refused = status == 0 ? adopt_linked(call, module) : 0; refused != 0) {
    module.loader.unload(std::exchange(*call.get<void**>(0), nullptr));
    return refused;
  }
  if (status == 0 && (module.from_link || !may_overrule)) return 0;
  const auto device = real::current_device();
  auto planned = device ? modules::plan_module(module.source, *device) : std::nullopt;
  if (!planned) return explain::checked(call, status);
  if (status == 0 && !planned->overrules_driver()) return 0;

  const repair::LoadFailure fault{status != 0 ? status : planned->whole().status, status == 0,
                                  jit_log_for(*planned, status)};
  if (status == 0) module.loader.unload(module.handle);
  module.handle_is_repaired = true;
  if (module.loader.library) repair::health_of_library(module);
  const modules::GpuState& on_gpu = repair::repair_module(call, module, *std::move(planned), fault);
  module.handle = on_gpu.repaired ? on_gpu.repaired->main_handle() : nullptr;
  if (on_gpu.repaired || status == 0) *call.get<void**>(0) = module.handle;
  return on_gpu.repaired ? 0 : fault.status;
}

int load(api::Call& call, From from, modules::Loader loader) {
  const int real_status = call.invoke();
  if (real_status != 0 && !plan::is_image_error(real_status))
    return explain::checked(call, real_status);
  const unsigned answers_before = capability::answers_given();
  const auto module = std::make_shared<modules::LoadedModule>();
  module->source = from == From::kFile
                       ? modules::Source::from_file(call.get<const char*>(1), call.caller())
                       : modules::Source::from_pointer(call.get<const void*>(1), call.caller());
  module->loader = std::move(loader);
  if (!module->loader.library) module->loader.context = real::current_context();
  if (real_status == 0) module->handle = *call.get<void**>(0);
  if (const int status = settle(call, *module, real_status); status != 0) return status;

  module->loader.options.detach();
  const bool repaired_module = !module->loader.library && module->handle_is_repaired;
  if (!module->loader.library && !repaired_module) {
    module->source.shed();
    module->ran_as_given = !module->from_link && !hears_altered_capability(module->source);
  }
  modules::registry().add(
      module->handle,
      {module, repaired_module ? module->by_gpu.begin()->second.repaired.get() : nullptr});
  // A thread that asked in the meantime did not find this module in the registry.
  if (const auto device =
          capability::answers_given() != answers_before ? real::current_device() : std::nullopt)
    modules::stop_if_outdated(*module, *device);
  return 0;
}

}  // namespace

std::uint64_t module_load(api::Call& call) { return load(call, From::kFile, {}); }
std::uint64_t module_load_data(api::Call& call) { return load(call, From::kPointer, {}); }
std::uint64_t module_load_data_ex(api::Call& call) {
  return load(call, From::kPointer, {.options = options_at(call, 3, 4, 2)});
}
std::uint64_t library_load_data(api::Call& call) {
  return load(call, From::kPointer, library_loader(call));
}
std::uint64_t library_load_from_file(api::Call& call) {
  return load(call, From::kFile, library_loader(call));
}

// Removing by module, not by handle, is safe should another thread get the same handle meanwhile.
std::uint64_t unload(api::Call& call) {
  const auto known = modules::registry().find(call.get<const void*>(0));
  const int status = call.invoke();
  if (status != 0 || !known || known->module->handle != call.get<const void*>(0))
    return explain::checked(call, status);
  modules::LoadedModule& module = *known->module;
  modules::registry().remove(module);
  const std::lock_guard lock(module.mutex);
  for (auto& [sm, on_gpu] : module.by_gpu) {
    if (on_gpu.repaired) on_gpu.repaired->unload_all_but(module.handle);
  }
  for (auto& [sm, from_packs] : module.from_packs) from_packs->unload_all();
  repair::unload_copies(module);
  return 0;
}

}  // namespace gpushim::calls
