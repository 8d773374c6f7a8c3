#include "driver/link.hpp"

#include <list>

#include "base/shared_state.hpp"
#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "driver/link_record.hpp"
#include "driver/mend.hpp"
#include "image/elf.hpp"
#include "pack/inventory.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"
#include "trace/settings.hpp"

namespace gpushim::driver {
namespace {

struct Link {
  const char* error_log = nullptr;  // the program's buffer, which must outlive the link
  int target_sm = 0;
  std::vector<std::string> ptxas_options;
  Treatments treatments;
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
Trouble rehearse(Bytes bytes, const char* name, const api::Call& call, int options_slot) {
  JitOptions::Arguments jit = JitOptions().arguments();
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
      JitOptions(call.get<const CUjit_option*>(options_slot + 1),
                 call.get<void**>(options_slot + 2), call.get<unsigned>(options_slot))
          .for_ptxas();
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const std::vector<std::string>& of_link = links.open[call.get<void*>(0)].ptxas_options;
  options.insert(options.begin(), of_link.begin(), of_link.end());
  return options;
}

Repaired add_repaired(const api::Call& call, const Source& source, const Verdict& verdict,
                      const char* name, int options_slot, int status) {
  void* state = call.get<void*>(0);
  const plan::Plan& plan = verdict.whole();
  repair::Translator translator(*plan.image, verdict.target(), places(),
                                ptxas_options_of(call, options_slot));
  const auto taken = repair::climb(
      plan, translator, verdict.target(), {.relocatable = true},
      [&](const repair::Candidate& candidate) -> std::optional<Error> {
        if (auto error = compiler_skipped(candidate, source.file())) return error;
        const Trouble trial = rehearse(Bytes(candidate.bytes), name, call, options_slot);
        const int added = trial.status != 0
                              ? trial.status
                              : add_bytes(state, Bytes(candidate.bytes), name, call, options_slot);
        if (added == 0) return std::nullopt;
        return refused_by_driver(added, trial.jit_log);
      });
  if (!taken) return StandIn::Refusal{taken.error().message};
  // The linked cubin no longer shows which target each input was taken from.
  const int heard = verdict.policy.told ? verdict.policy.told->sm : plan.assumed_sm;
  if (plan.assumed_sm != 0 && !fix_capability(source.host_file(), verdict.device, heard) &&
      verdict.policy.mode != plan::Mode::kAll)
    return StandIn::Refusal{std::string(kCapabilityAskedMeanwhile)};
  const auto methods = repair::methods_used(plan, *taken);
  const auto inventory =
      trace::settings().skips.empty() ? pack::Inventory() : pack::inventory_of(*plan.image);
  if (!inventory) return StandIn::Refusal{inventory.error().message};
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  Treatments& treatments = links.open[state].treatments;
  add_treatments(treatments, *taken, plan, status);
  for (const auto& [kernel, facts] : inventory->kernels) {
    if (const auto off = skipped(methods, kernel, source.file(), plan.cause, status))
      treatments[kernel] = *off;
  }
  return methods;
}

// A program may link for a GPU that the machine does not have, and nothing is then amiss.
bool is_for_newer_gpu(const void* state, const real::Device& device) {
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto link = links.open.find(state);
  return link != links.open.end() && link->second.target_sm > device.sm;
}

int add(api::Call& call, const Source& source, const char* name, int options_slot) {
  const auto type = call.get<CUjitInputType>(1);
  const auto device = type <= CU_JIT_INPUT_OBJECT ? real::current_device() : std::nullopt;
  const bool ours = device && !is_for_newer_gpu(call.get<const void*>(0), *device);
  auto verdict = ours ? judge(source, *device) : std::nullopt;
  if (!verdict) return checked(call, call.invoke());

  Trouble trouble;
  if (!verdict->whole().methods.empty())
    trouble = rehearse(verdict->code.main.bytes, name, call, options_slot);
  if (trouble.status == 0 && verdict->overrules_driver()) trouble = {verdict->whole().status, true};
  const bool called = trouble.status == 0;
  if (called) {
    const int status = call.invoke();
    if (!plan::is_image_error(status)) return checked(call, status);
    trouble = {status, false,
               verdict->damage
                   ? ""
                   : rehearse(verdict->code.main.bytes, name, call, options_slot).jit_log};
    reconsider(*verdict, status, trouble.jit_log);
  }
  if (attempt_repair(call, source, *verdict, trouble, [&] {
        return add_repaired(call, source, *verdict, name, options_slot, trouble.status);
      })) {
    return 0;
  }
  // The program's own log should say what the driver has to say.
  if (!called && !trouble.inferred) call.invoke();
  return trouble.status;
}

const char* error_log_of(const void* state) {
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto link = links.open.find(state);
  return link != links.open.end() ? link->second.error_log : nullptr;
}

// Gives the program a copy of the cubin with a record, if it needs one.
int record_in_output(const api::Call& call) try {
  const auto device = any_capability_altered() ? real::current_device() : std::nullopt;
  const auto heard = device ? told(file_behind(call.caller()), *device) : std::nullopt;
  const bool altered =
      heard && heard->altered && !is_for_newer_gpu(call.get<const void*>(0), *device);
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto found = links.open.find(call.get<const void*>(0));
  if (found == links.open.end()) return 0;
  Link& link = found->second;
  if (link.treatments.empty() && !altered && !pretending()) return 0;
  void*& cubin = *call.get<void**>(1);
  std::string& output = link.outputs.emplace_back(
      with_link_record(Bytes(cubin, image::kLargestImage),
                       {altered ? device->sm : 0, altered ? heard->sm : 0, link.treatments}));
  cubin = output.data();
  if (auto* size = call.get<std::size_t*>(2)) *size = output.size();
  return 0;
} catch (const std::exception&) {
  return CUDA_ERROR_OUT_OF_MEMORY;  // without its record, the cubin's stubs would run
}

// A library is loaded for every GPU, so the current one need not be the one that the cubin is for.
std::optional<real::Device> device_for(const LinkRecord& record) {
  for (real::Device& device : real::devices()) {
    if (device.sm == record.gpu) return std::move(device);
  }
  return real::current_device();
}

}  // namespace

std::uint64_t link_create(api::Call& call) {
  const JitOptions options(call.get<const CUjit_option*>(1), call.get<void**>(2),
                           call.get<unsigned>(0));
  const int status = call.invoke();
  if (status != 0) return checked(call, status);
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  links.open[*call.get<void**>(3)] = {options.programs_error_log(), options.target_sm(),
                                      options.for_ptxas()};
  return 0;
}

std::uint64_t link_add_data(api::Call& call) {
  const Source source =
      Source::from_bytes(call.get<const void*>(2), call.get<std::size_t>(3), call.caller());
  return add(call, source, call.get<const char*>(4), 5);
}

std::uint64_t link_add_file(api::Call& call) {
  const Source source = Source::from_file(call.get<const char*>(2), call.caller());
  return add(call, source, source.file().c_str(), 3);
}

std::uint64_t link_complete(api::Call& call) {
  constexpr std::size_t kLongestLog = 8192;
  const int status = call.invoke();
  if (status == 0) return checked(call, record_in_output(call));
  const char* log = error_log_of(call.get<const void*>(0));
  return checked(call, status, trim(real::readable_string(log, kLongestLog)));
}

std::uint64_t link_destroy(api::Call& call) {
  {
    auto& links = shared_state<Links>();
    const std::lock_guard lock(links.mutex);
    links.open.erase(call.get<const void*>(0));
  }
  return checked(call, call.invoke());
}

int adopt_linked(const api::Call& call, Unit& unit) {
  const plan::Mode mode = trace::settings().repair;
  if (link_record_size(unit.source.bytes()) == 0 || mode == plan::Mode::kOff) return 0;
  auto record = link_record_in(unit.source.bytes());
  const auto device = record ? device_for(*record) : real::current_device();
  if (!device) return checked(call, CUDA_ERROR_NO_DEVICE);
  if (record &&
      (record->heard == 0 || fix_capability(unit.source.host_file(), *device, record->heard) ||
       mode == plan::Mode::kAll)) {
    unit.from_link = record->heard != 0 || (pretending() && !any_capability_altered());
    unit.linked = std::move(record->treatments);
    return 0;
  }

  Verdict verdict =
      judge(unit.source, *device).value_or(verdict_without_code(unit.source, *device));
  verdict.plan.whole = {};
  if (record) {
    verdict.plan.whole.cause = plan::cause::kCapabilityAltered;
    verdict.plan.whole.withheld = cat(
        "It was linked while its program heard sm_", record->heard,
        ". Clear the cache of kernels that keeps it. GPUSHIM_REPAIR=all would run it regardless.");
  } else {
    verdict.damage = record.error();
  }
  const int status = record ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_ERROR_INVALID_IMAGE;
  attempt_repair(call, unit.source, verdict, {status, true}, {});
  return status;
}

}  // namespace gpushim::driver
