#include "driver/link.hpp"

#include "base/shared_state.hpp"
#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "driver/mend.hpp"
#include "image/elf.hpp"
#include "pack/inventory.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"
#include "trace/settings.hpp"

namespace gpushim::driver {
namespace {

constinit std::atomic<bool> any_output{false};

struct Link {
  const char* error_log = nullptr;  // the program's buffer, which must outlive the link
  int target_sm = 0;
  Treatments treatments;
};

struct Links {
  std::mutex mutex;
  std::unordered_map<const void*, Link> open;           // by link state
  std::unordered_map<std::size_t, Treatments> outputs;  // by the cubin's hash: programs copy it
};

std::size_t hash_of(Bytes cubin) {
  return std::hash<std::string_view>()(cubin.text().substr(0, image::elf_size(cubin)));
}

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

Repaired add_repaired(const api::Call& call, const Source& source, const Verdict& verdict,
                      const char* name, int options_slot, int status) {
  void* state = call.get<void*>(0);
  const plan::Plan& plan = verdict.whole();
  repair::Translator translator(*plan.image, verdict.target(), places());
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

}  // namespace

std::uint64_t link_create(api::Call& call) {
  const JitOptions options(call.get<const CUjit_option*>(1), call.get<void**>(2),
                           call.get<unsigned>(0));
  const int status = call.invoke();
  if (status != 0) return checked(call, status);
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  links.open[*call.get<void**>(3)] = {options.programs_error_log(), options.target_sm()};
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
  auto& links = shared_state<Links>();
  std::unique_lock lock(links.mutex);
  const auto found = links.open.find(call.get<const void*>(0));
  const Link link = found != links.open.end() ? found->second : Link();
  if (status != 0) {
    lock.unlock();
    return checked(call, status, trim(real::readable_string(link.error_log, kLongestLog)));
  }
  if (link.treatments.empty() && !any_capability_altered() && !pretending()) return 0;
  links.outputs[hash_of(Bytes(*call.get<void**>(1), image::kLargestImage))] = link.treatments;
  any_output = true;
  return 0;
}

std::uint64_t link_destroy(api::Call& call) {
  {
    auto& links = shared_state<Links>();
    const std::lock_guard lock(links.mutex);
    links.open.erase(call.get<const void*>(0));
  }
  return checked(call, call.invoke());
}

bool adopt_linked(Unit& unit) {
  const auto code = any_output ? unit.source.code() : std::nullopt;
  if (!code || !*code || !image::is_elf((*code)->main.bytes)) return false;
  auto& links = shared_state<Links>();
  const std::lock_guard lock(links.mutex);
  const auto found = links.outputs.find(hash_of((*code)->main.bytes));
  if (found == links.outputs.end()) return false;
  unit.linked = found->second;
  unit.from_link = true;
  return true;
}

}  // namespace gpushim::driver
