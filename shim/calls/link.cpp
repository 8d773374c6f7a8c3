#include "calls/link.hpp"

#include <list>

#include "base/shared_state.hpp"
#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "image/container.hpp"
#include "image/elf.hpp"
#include "modules/link_record.hpp"
#include "pack/inventory.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"
#include "repair/repair_module.hpp"
#include "trace/settings.hpp"

namespace gpushim::calls {
namespace {

struct Link {
  const char* error_log = nullptr;  // the program's buffer, which must outlive the link
  int target_sm = 0;
  std::vector<std::string> ptxas_options;
  plan::KernelPlans kernel_plans;
  std::list<std::string> outputs;  // with their records; the program may use them until the end
};

struct Links {
  std::mutex mutex;
  std::unordered_map<const void*, Link> open;  // by link state
};

CUjitInputType type_of(Bytes bytes) {
  return image::is_fatbin(bytes) ? CU_JIT_INPUT_FATBINARY
         : image::is_elf(bytes)  ? CU_JIT_INPUT_CUBIN
                                 : CU_JIT_INPUT_PTX;
}

int add_bytes(void* state, Bytes bytes, const char* name, const api::Call& call, int options_slot) {
  const CUjitInputType type = type_of(bytes);
  const void* data = &bytes.text().front();
  return real::driver("cuLinkAddData_v2", state, type, data,
                      bytes.size() + (type == CU_JIT_INPUT_PTX ? 1 : 0), name,
                      call.get<unsigned>(options_slot), call.get<void*>(options_slot + 1),
                      call.get<void*>(options_slot + 2));
}

// Nothing promises that a link survives a failed input, so a doubtful one is first tried in a link
// of the shim's own.
repair::LoadFailure rehearse(Bytes bytes, const char* name, const api::Call& call,
                             int options_slot) {
  modules::JitOptions::Arguments jit = modules::JitOptions().arguments();
  void* state = nullptr;
  if (real::driver("cuLinkCreate_v2", jit.count(), jit.names.data(), jit.values.data(), &state) !=
      0)
    return {};
  int status = add_bytes(state, bytes, name, call, options_slot);
  void* cubin = nullptr;
  std::size_t size = 0;
  if (status == 0) {
    // Alone, an input with unresolved symbols fails here too, but not with these.
    const int late = real::driver("cuLinkComplete", state, &cubin, &size);
    if (late == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || late == CUDA_ERROR_NO_BINARY_FOR_GPU)
      status = late;
  }
  real::driver("cuLinkDestroy", state);
  return {plan::is_image_error(status) ? status : 0, false, jit.error_log()};
}

// The link's, and then the input's own.
std::vector<std::string> ptxas_options_of(const api::Call& call, int options_slot) {
  std::vector<std::string> options =
      modules::JitOptions(call.get<const CUjit_option*>(options_slot + 1),
                          call.get<void**>(options_slot + 2), call.get<unsigned>(options_slot))
          .for_ptxas();
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const std::vector<std::string>& of_link = links.open[call.get<void*>(0)].ptxas_options;
  options.insert(options.begin(), of_link.begin(), of_link.end());
  return options;
}

repair::RepairResult add_repaired(const api::Call& call, const modules::Source& source,
                                  const modules::ModulePlan& planned, const char* name,
                                  int options_slot, int status) {
  void* state = call.get<void*>(0);
  plan::Plan plan = planned.whole();
  plan.status = status;
  plan::Translator translator(*plan.image, planned.target(), toolchain::tools_in(modules::places()),
                              ptxas_options_of(call, options_slot));
  const auto taken = plan::apply_plan(
      plan, translator, {.relocatable = true},
      [&](const plan::Candidate& candidate) -> std::optional<Error> {
        const repair::LoadFailure trial =
            rehearse(Bytes(candidate.bytes), name, call, options_slot);
        const int added = trial.status != 0
                              ? trial.status
                              : add_bytes(state, Bytes(candidate.bytes), name, call, options_slot);
        if (added == 0) return std::nullopt;
        return modules::refused_by_driver(added, trial.jit_log);
      });
  if (!taken) return modules::RepairedModule::Refusal{taken.error().message};
  // The linked cubin no longer shows which target each input was taken from.
  const int heard = planned.policy.reported ? planned.policy.reported->sm : plan.assumed_sm;
  if (plan.assumed_sm != 0 &&
      !capability::fix_capability(source.host_file(), planned.device, heard) &&
      planned.policy.mode != plan::Mode::kAll)
    return modules::RepairedModule::Refusal{std::string(modules::kCapabilityAskedMeanwhile)};
  const auto inventory =
      trace::settings().skips.empty() ? pack::Inventory() : pack::inventory_of(*plan.image);
  if (!inventory) return modules::RepairedModule::Refusal{inventory.error().message};
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  plan::KernelPlans& kernel_plans = links.open[state].kernel_plans;
  kernel_plans.merge(plan::plan_kernels(plan, taken->translation));
  for (auto& [kernel, kernel_plan] : kernel_plans) {
    if (kernel_plan.static_shared_bytes == 0) continue;
    kernel_plan.refusal = fmt::format(
        "it declares {} bytes of shared memory, and a linked kernel for this GPU may have {}",
        kernel_plan.static_shared_bytes, kMostStaticSharedBytes);
  }
  for (const auto& [kernel, facts] : inventory->kernels) {
    if (const plan::KernelPlan skipped = plan::plan_kernel(plan, kernel); skipped.left_out)
      kernel_plans[kernel] = skipped;
  }
  return taken->methods;
}

// A program may link for a GPU that the machine does not have, and nothing is then amiss.
bool is_for_newer_gpu(const void* state, const real::Device& device) {
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto link = links.open.find(state);
  return link != links.open.end() && link->second.target_sm > device.sm;
}

int add(api::Call& call, const modules::Source& source, const char* name, int options_slot) {
  const auto type = call.get<CUjitInputType>(1);
  const auto device = type <= CU_JIT_INPUT_OBJECT ? real::current_device() : std::nullopt;
  const bool ours = device && !is_for_newer_gpu(call.get<const void*>(0), *device);
  auto planned = ours ? modules::plan_module(source, *device) : std::nullopt;
  if (!planned) return explain::checked(call, call.invoke());

  repair::LoadFailure fault;
  if (!planned->whole().methods.empty())
    fault = rehearse(planned->code.main.bytes, name, call, options_slot);
  if (fault.status == 0 && planned->overrules_driver()) fault = {planned->whole().status, true};
  const bool called = fault.status == 0;
  if (called) {
    const int status = call.invoke();
    if (!plan::is_image_error(status)) return explain::checked(call, status);
    fault = {status, false,
             planned->damage
                 ? ""
                 : rehearse(planned->code.main.bytes, name, call, options_slot).jit_log};
    modules::reconsider(*planned, status, fault.jit_log);
  }
  if (repair::attempt_repair(call, source, *planned, fault, [&] {
        return add_repaired(call, source, *planned, name, options_slot, fault.status);
      })) {
    return 0;
  }
  // The program's own log should say what the driver has to say.
  if (!called && !fault.inferred) call.invoke();
  return fault.status;
}

const char* error_log_of(const void* state) {
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto link = links.open.find(state);
  return link != links.open.end() ? link->second.error_log : nullptr;
}

// Gives the program a copy of the cubin with a record, if it needs one.
int record_in_output(const api::Call& call) try {
  const auto device = capability::any_capability_altered() ? real::current_device() : std::nullopt;
  const auto heard =
      device ? capability::reported_to(modules::file_behind(call.caller()), *device) : std::nullopt;
  const bool altered =
      heard && heard->altered && !is_for_newer_gpu(call.get<const void*>(0), *device);
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto found = links.open.find(call.get<const void*>(0));
  if (found == links.open.end()) return 0;
  Link& link = found->second;
  if (link.kernel_plans.empty() && !altered && !modules::pretending()) return 0;
  void*& cubin = *call.get<void**>(1);
  std::string& output = link.outputs.emplace_back(modules::with_link_record(
      Bytes(cubin, image::kLargestImage),
      {altered ? device->sm : 0, altered ? heard->sm : 0, link.kernel_plans}));
  cubin = output.data();
  if (auto* size = call.get<std::size_t*>(2)) *size = output.size();
  return 0;
} catch (const std::exception&) {
  return CUDA_ERROR_OUT_OF_MEMORY;  // without its record, the cubin's stubs would run
}

// A program may wrap the cubin that it has linked. What nvcc built into a file has no record.
Result<std::string> cubin_in_fat_binary(const modules::Source& source) {
  const bool may_wrap = !source.is_in_loaded_file() && image::is_fatbin(source.bytes());
  const auto device = may_wrap ? real::current_device() : std::nullopt;
  const auto module = device ? image::read_container(source.bytes()) : Error{};
  const image::Image* cubin = module ? image::choose(*module, device->sm, {.ptx = false}) : nullptr;
  return cubin != nullptr ? image::unpack(*cubin) : Error{};
}

// A library is loaded for every GPU, so the current one need not be the one that the cubin is for.
std::optional<real::Device> device_for(const modules::LinkRecord& record) {
  for (real::Device& device : real::devices()) {
    if (device.sm == record.gpu) return std::move(device);
  }
  return real::current_device();
}

}  // namespace

std::uint64_t link_create(api::Call& call) {
  const modules::JitOptions options(call.get<const CUjit_option*>(1), call.get<void**>(2),
                                    call.get<unsigned>(0));
  const int status = call.invoke();
  if (status != 0) return explain::checked(call, status);
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  links.open[*call.get<void**>(3)] = {options.programs_error_log(), options.target_sm(),
                                      options.for_ptxas()};
  return 0;
}

std::uint64_t link_add_data(api::Call& call) {
  const modules::Source source = modules::Source::from_bytes(
      call.get<const void*>(2), call.get<std::size_t>(3), call.caller());
  return add(call, source, call.get<const char*>(4), 5);
}

std::uint64_t link_add_file(api::Call& call) {
  const modules::Source source =
      modules::Source::from_file(call.get<const char*>(2), call.caller());
  return add(call, source, source.file().c_str(), 3);
}

std::uint64_t link_complete(api::Call& call) {
  constexpr std::size_t kLongestLog = 8192;
  const int status = call.invoke();
  if (status == 0) return explain::checked(call, record_in_output(call));
  const char* log = error_log_of(call.get<const void*>(0));
  return explain::checked(call, status, trim(real::readable_string(log, kLongestLog)));
}

std::uint64_t link_destroy(api::Call& call) {
  {
    auto& links = shared_state<Links>();
    const std::lock_guard lock(links.mutex);
    links.open.erase(call.get<const void*>(0));
  }
  return explain::checked(call, call.invoke());
}

int adopt_linked(const api::Call& call, modules::LoadedModule& module) {
  const plan::Mode mode = trace::settings().repair;
  const auto wrapped = cubin_in_fat_binary(module.source);
  const Bytes cubin = wrapped ? Bytes(*wrapped) : module.source.bytes();
  if (modules::link_record_size(cubin) == 0 || mode == plan::Mode::kOff) return 0;
  auto record = modules::link_record_in(cubin);
  const auto device = record ? device_for(*record) : real::current_device();
  if (!device) return explain::checked(call, CUDA_ERROR_NO_DEVICE);
  if (record && (record->heard == 0 ||
                 capability::fix_capability(module.source.host_file(), *device, record->heard) ||
                 mode == plan::Mode::kAll)) {
    module.from_link =
        record->heard != 0 || (modules::pretending() && !capability::any_capability_altered());
    module.linked = std::move(record->kernel_plans);
    return 0;
  }

  modules::ModulePlan planned = modules::plan_module(module.source, *device)
                                    .value_or(modules::plan_without_code(module.source, *device));
  planned.plan.whole = {};
  if (record) {
    planned.plan.whole.cause = plan::cause::kCapabilityAltered;
    planned.plan.whole.not_repaired = fmt::format(
        "It was linked while its program saw sm_{}. Clear the cache of kernels that keeps it. "
        "GPUSHIM_REPAIR=all would run it regardless.",
        record->heard);
  } else {
    planned.damage = record.error();
  }
  const int status = record ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_ERROR_INVALID_IMAGE;
  repair::attempt_repair(call, module.source, planned, {status, true}, {});
  return status;
}

}  // namespace gpushim::calls
