#include "calls/lookups.hpp"

#include "explain/failure.hpp"
#include "explain/stubs.hpp"
#include "plan/wording.hpp"
#include "real/memory.hpp"
#include "repair/holders.hpp"
#include "repair/repair_module.hpp"
#include "trace/settings.hpp"

namespace gpushim::calls {
namespace {

// The first use of a library on a GPU is the time to judge it. The real call still goes first.
// True if a failure has been recorded.
bool open_library(api::Call& call, repair::Access& access) {
  modules::LoadedModule& module = *access.known->module;
  const bool fine = repair::health_of_library(module) == modules::LoadedModule::Health::kFine &&
                    module.by_gpu.empty();
  auto device = fine ? std::nullopt : real::current_device();
  const bool first_use = !device || !module.by_gpu.contains(device->sm);
  const modules::GpuState* on_gpu = first_use ? nullptr : &module.by_gpu[device->sm];
  if (first_use || (!on_gpu->repaired && on_gpu->refused_with == 0)) access.status = call.invoke();
  if (access.status != 0 && !device) device = real::current_device();
  if (first_use && device) on_gpu = repair::library_on_gpu(call, module, *device, access.status);

  if (on_gpu == nullptr || (!on_gpu->repaired && on_gpu->refused_with == 0)) return false;
  access.repaired = on_gpu->repaired.get();
  access.status = on_gpu->refused_with;
  return first_use;
}

enum class Asks { kKernel, kOther };

// Makes the real call unless a repaired module is known to serve. Records its failure, unless that
// is a missing kernel, which a pack may have.
repair::Access open(api::Call& call, int slot, Asks asks = Asks::kOther) {
  repair::Access access{.handle = call.get<void*>(slot)};
  access.known = modules::registry().find(access.handle);
  if (!access.known || !access.known->kernel.empty()) {
    return {.status = explain::checked(call, call.invoke())};
  }
  modules::LoadedModule& module = *access.known->module;
  access.lock = std::unique_lock(module.mutex);
  access.as_module = !module.loader.library || access.handle != module.handle;
  access.repaired = access.known->repaired;
  const bool recorded = !access.as_module && open_library(call, access);
  if (access.as_module && access.repaired == nullptr) access.status = call.invoke();
  if (!recorded && (asks != Asks::kKernel || access.status != CUDA_ERROR_NOT_FOUND))
    explain::checked(call, access.status);
  return access;
}

void remember(const repair::Access& access, void* handle, const std::string& name,
              plan::KernelPlan kernel_plan) {
  modules::HandleInfo known{access.known->module,   access.repaired,        name,
                            std::move(kernel_plan), access.varies_by_gpu(), access.known->context};
  const plan::KernelPlan& planned = known.kernel_plan;
  known.is_stub = planned.refusal.empty() && planned.method != plan::method::kPack &&
                  explain::is_stub(*known.module, name);
  if (known.needs_watching() && !modules::watching_launches()) modules::watch_launches();
  if (known.varies_by_gpu || known.kernel_plan.original_sm != 0)
    modules::any_kernel_repaired = true;
  if (planned.static_shared_bytes != 0) modules::any_kernel_spilled = true;
  if (!known.kernel_plan.emulated.empty()) {
    const std::string message =
        fmt::format("this GPU emulates {}, which is much slower than a build made for it would be.",
                    known.kernel_plan.emulated);
    trace::say(message, {message, fmt::format("First used by {}.", plan::kernel_words(name)),
                         modules::native_build_advice(known.module->source)});
  }
  modules::registry().add(handle, std::move(known));
}

// Of a kernel that the program's own handle has, or that of a repaired module which is whole.
plan::KernelPlan kernel_plan_of(const repair::Access& access, const std::string& name) {
  if (access.repaired != nullptr) return access.repaired->kernel_plan(name);
  const plan::KernelPlans& linked = access.known->module->linked;
  const auto found = linked.find(name);
  return found != linked.end() ? found->second : plan::KernelPlan();
}

std::string name_at(const api::Call& call, int slot) {
  return std::string(real::readable_string(call.get<const char*>(slot), SIZE_MAX));
}

// Repeats a look-up in other code, where the thing may have another name.
int look_up_in(api::Call& call, int holder_slot, const modules::Held& held) {
  const auto* name = call.get<const char*>(holder_slot + 1);
  if (!held.name.empty()) call.set(holder_slot + 1, held.name.c_str());
  const int status = call.invoke_with(holder_slot, held.holder);
  call.set(holder_slot + 1, name);
  return explain::checked(call, status);
}

int look_up_variable(api::Call& call, int holder_slot) {
  const repair::Access access = open(call, holder_slot);
  if (access.repaired == nullptr) return access.status;
  const auto held = repair::variable_holder(call, access, name_at(call, holder_slot + 1));
  return held ? look_up_in(call, holder_slot, *held) : held.error();
}

// For a kernel that the real call did not find, or that was refused before a link, which the driver
// could not explain.
Result<modules::Held, int> absent_kernel(const api::Call& call, const repair::Access& access,
                                         const std::string& name,
                                         const plan::KernelPlan& kernel_plan) {
  if (auto held = repair::missing_kernel_holder(call, access, name)) {
    access.known->module->supplied = true;
    return *std::move(held);
  }
  if (!kernel_plan.left_out) return explain::checked(call, access.status);
  return repair::refuse_kernel(call, {real::current_device(), real::driver_version(), {}, name},
                               kernel_plan);
}

Result<void*, int> kernel_in(const api::Call& call, const repair::Access& access,
                             const std::string& name, bool must_exist) {
  const auto held = access.repaired != nullptr
                        ? repair::kernel_holder(call, access, name, must_exist)
                        : modules::Held{access.handle, name, kernel_plan_of(access, name)};
  if (!held) return held.error();
  void* kernel = nullptr;
  const int status = real::driver(access.as_module ? "cuModuleGetFunction" : "cuLibraryGetKernel",
                                  &kernel, held->holder, held->name.c_str());
  if (status != 0) return explain::checked(call, status);
  remember(access, kernel, name, held->kernel_plan);
  return kernel;
}

// Repeats the call on the repaired module as a whole.
int on_main_handle(api::Call& call, const repair::Access& access, int slot) {
  const auto main_handle = repair::main_handle_of(call, access);
  return main_handle ? explain::checked(call, call.invoke_with(slot, *main_handle))
                     : main_handle.error();
}

}  // namespace

std::uint64_t get_kernel(api::Call& call) {
  const repair::Access access = open(call, 1, Asks::kKernel);
  const bool own = access.repaired == nullptr;
  if (!access.known || (access.status != 0 && access.status != CUDA_ERROR_NOT_FOUND))
    return access.status;
  const std::string name = own && access.status == 0 ? call.get<const char*>(2) : name_at(call, 2);
  plan::KernelPlan kernel_plan = own ? kernel_plan_of(access, name) : plan::KernelPlan();
  if (!own || access.status != 0 || kernel_plan.left_out) {
    // A kernel that varies by GPU may yet run on another GPU.
    auto held =
        own ? absent_kernel(call, access, name, kernel_plan)
            : repair::kernel_holder(call, access, name,
                                    access.varies_by_gpu() || repair::loads_eagerly(access));
    if (!held) return held.error();
    if (const int status = look_up_in(call, 1, *held); status != 0) return status;
    kernel_plan = std::move(held->kernel_plan);
  }
  remember(access, *call.get<void**>(0), name, std::move(kernel_plan));
  return 0;
}

std::uint64_t get_named(api::Call& call) { return look_up_variable(call, 1); }
std::uint64_t get_variable(api::Call& call) { return look_up_variable(call, 2); }

std::uint64_t library_get_module(api::Call& call) {
  const repair::Access access = open(call, 1);
  const int status = access.repaired != nullptr ? on_main_handle(call, access, 1) : access.status;
  if (status == 0 && access.known) {
    modules::registry().add(*call.get<void**>(0), {.module = access.known->module,
                                                   .repaired = access.repaired,
                                                   .context = real::current_context()});
  }
  return status;
}

std::uint64_t count_kernels(api::Call& call) {
  const repair::Access access = open(call, 1);
  if (access.repaired == nullptr) return access.status;
  const int status = on_main_handle(call, access, 1);
  if (const auto names = status == 0 ? repair::kernels_behind(access) : std::nullopt)
    *call.get<unsigned*>(0) = static_cast<unsigned>(names->size());
  return status;
}

std::uint64_t enumerate_kernels(api::Call& call) {
  const repair::Access access = open(call, 2);
  const bool own = access.repaired == nullptr;
  const int status = own ? access.status : on_main_handle(call, access, 2);
  if (status != 0 || !access.known) return status;
  auto** results = call.get<void**>(0);
  unsigned count = 0;
  if (const auto names = own ? std::nullopt : repair::kernels_behind(access)) {
    for (const std::string& name : *names) {
      if (count == call.get<unsigned>(1)) break;
      const auto kernel = kernel_in(call, access, name, true);
      if (!kernel) return kernel.error();
      results[count++] = *kernel;
    }
    return 0;
  }
  real::driver(access.as_module ? "cuModuleGetFunctionCount" : "cuLibraryGetKernelCount", &count,
               own ? access.handle : *repair::main_handle_of(call, access));
  for (void* kernel : std::span(results, std::min(count, call.get<unsigned>(1)))) {
    const char* name = nullptr;
    if (real::driver(access.as_module ? "cuFuncGetName" : "cuKernelGetName", &name, kernel) == 0)
      remember(access, kernel, name, kernel_plan_of(access, name));
  }
  return 0;
}

Result<void*, int> kernel_on(const api::Call& call, const modules::HandleInfo& known,
                             const real::Device& device) {
  modules::LoadedModule& module = *known.module;
  repair::Access access{modules::registry().find(module.handle), std::unique_lock(module.mutex),
                        module.handle, false};
  if (!access.known) return explain::checked(call, CUDA_ERROR_INVALID_HANDLE);
  const std::pair key(device.sm, known.kernel);
  if (const auto found = module.kernels_by_gpu.find(key); found != module.kernels_by_gpu.end())
    return found->second;
  if (const modules::GpuState* on_gpu = repair::library_on_gpu(call, module, device, 0)) {
    if (on_gpu->refused_with != 0) return explain::checked(call, on_gpu->refused_with);
    access.repaired = on_gpu->repaired.get();
  }
  const auto kernel = kernel_in(call, access, known.kernel, false);
  if (kernel) module.kernels_by_gpu[key] = *kernel;
  return kernel;
}

std::uint64_t kernel_get_function(api::Call& call) {
  auto known = modules::registry().find(call.get<const void*>(1));
  Result<void*, int> kernel = call.get<void*>(1);
  if (const auto device = known && known->varies_by_gpu ? real::current_device() : std::nullopt) {
    kernel = kernel_on(call, *known, *device);
    if (!kernel) return kernel.error();
    known = modules::registry().find(*kernel);
  }
  const int status = call.invoke_with(1, *kernel);
  if (status != 0 || !known) return explain::checked(call, status);
  modules::HandleInfo function = *known;
  function.varies_by_gpu = false;
  function.context = real::current_context();
  modules::registry().add(*call.get<void**>(0), std::move(function));
  return 0;
}

// A part's module or library is the shim's business; the program knows only the whole.
std::uint64_t get_owner(api::Call& call) {
  const int status = call.invoke();
  const auto known = status == 0 ? modules::registry().find(call.get<const void*>(1)) : nullptr;
  if (!known || (known->repaired == nullptr && known->kernel_plan.method != plan::method::kPack))
    return explain::checked(call, status);
  const modules::LoadedModule& module = *known->module;
  const bool wants_module = call.function().plain_name() == "cuFuncGetModule";
  auto** result = call.get<void**>(0);
  if (!wants_module || !module.loader.library) {
    *result = module.handle;
  } else if (real::driver("cuLibraryGetModule", result,
                          known->repaired != nullptr ? known->repaired->main_handle()
                                                     : module.handle) == 0) {
    modules::registry().add(
        *result,
        {.module = known->module, .repaired = known->repaired, .context = real::current_context()});
  }
  return 0;
}

}  // namespace gpushim::calls
