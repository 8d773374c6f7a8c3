#include "modules/pack_kernels.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "capability/answers.hpp"
#include "launch/host_fallback.hpp"
#include "modules/group_survey.hpp"
#include "plan/methods/table.hpp"
#include "trace/settings.hpp"

namespace gpushim::modules {
namespace {

using Own = pack::Original::Own;

pack::Original original_of(const Source& source, const ModulePlan& planned, Own own) {
  // With -rdc the linked machine code speaks for the module, and the plan's image for one object.
  const bool runs = own != Own::kNothing && planned.plan.objects.empty();
  return {source.file(), planned.code.main, runs ? planned.whole().image : std::nullopt, own,
          planned.code.objects};
}

}  // namespace

PackKernels::PackKernels(const Source& source, const ModulePlan& planned, const Loader& loader,
                         Own own, int status)
    : source_(source),
      loader_(loader),
      planned_(planned),
      own_(own),
      status_(status),
      has_bytes_(!planned.code.main.images.empty() || !planned.code.objects.empty()),
      replacer_(pack_set(), original_of(source, planned, own)) {}

// Unset once the file that had the original has been unloaded.
std::optional<pack::TargetGpu> PackKernels::target_gpu() {
  if (has_bytes_ && !source_.code()) return std::nullopt;
  plan::Policy policy = planned_.policy;
  policy.skips = {};  // a pack's code serves many files
  policy.reported = capability::reported_to(source_.host_file(), planned_.device);
  if (!policy.reported && !would_hear_)
    would_hear_ = would_hear(source_.host_file(), planned_.device);
  return pack::TargetGpu{planned_.machine, policy,
                         policy.reported ? policy.reported->sm : *would_hear_};
}

PackKernels::Answer PackKernels::kernel(const std::string& name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  const auto now = target_gpu();
  if (!now) return std::nullopt;
  if (auto reason = trace::turned_off(plan::method::kPack, name, source_.file()))
    return own_ == Own::kNothing ? Answer(Error{*std::move(reason)}) : std::nullopt;
  const pack::Candidate candidate = replacer_.kernel(name, *now);
  if (!candidate) return std::nullopt;
  Result<Supplied> made = *candidate ? load_kernel(name, **candidate, *now) : candidate->error();
  if (auto& kept = kernels_.emplace(name, made).first->second) kept->detail.clear();
  return made;
}

PackKernels::Answer PackKernels::variable(const std::string& name) {
  const auto now = target_gpu();
  if (!now) return std::nullopt;
  // A runtime that loads eagerly asks for these too, and no replacement need have them.
  const std::vector<std::string>& tags = replacer_.inventory(*now).tags;
  if (own_ == Own::kNothing && std::ranges::count(tags, name) > 0) {
    std::string text = plan::empty_module(planned_.target());
    for (const std::string& tag : tags)
      text += fmt::format(".visible .global .align 1 .b8 {}[1];\n", tag);
    const auto holder = load_text(text);
    if (!holder) return holder.error();
    return Supplied{{*holder, name}};
  }
  const pack::Candidate candidate = replacer_.variable(name, *now);
  if (!candidate) return std::nullopt;
  if (!*candidate) return candidate->error();
  std::string methods;
  const auto held = load_pack_code(**candidate, methods);
  if (!held) return make_error("{}: {}", (*candidate)->file(), held.error().message);
  return Supplied{*held};
}

std::vector<std::string> PackKernels::kernels() {
  std::vector<std::string> names;
  if (const auto now = target_gpu()) {
    for (const auto& [name, kernel] : replacer_.inventory(*now).kernels) names.push_back(name);
  }
  return names;
}

Result<PackKernels::Supplied> PackKernels::load_kernel(const std::string& name,
                                                       const pack::Replacement& replacement,
                                                       const pack::TargetGpu& target_gpu) {
  std::string methods;
  auto held = replacement.pack_code ? load_pack_code(replacement, methods)
                                    : load_host(name, replacement, target_gpu);
  if (!held) return make_error("{}: {}", replacement.file(), held.error().message);
  held->kernel_plan.original_sm = replacement.sm;
  held->kernel_plan.status = status_;
  held->kernel_plan.cause =
      own_ == Own::kAll ? plan::cause::kKernelNotInModule : planned_.whole().cause;
  held->kernel_plan.method = plan::method::kPack;
  if (const auto& pack_code = replacement.pack_code) {
    const bool decides =
        !target_gpu.policy.reported && !pack_code->from_source && pack_code->plan.assumed_sm != 0;
    assumed_.insert(decides ? pack_code->plan.assumed_sm : target_gpu.reported_sm);
  }
  return Supplied{*std::move(held), replacement.file(),
                  fmt::format("{} {}{}", replacement.entry->key(), replacement.file(), methods)};
}

// The program's handle is a real one, so that it can ask for attributes and occupancy. Should a
// launch ever get past the shim, the kernel traps.
Result<Held> PackKernels::load_host(const std::string& name, const pack::Replacement& replacement,
                                    const pack::TargetGpu& target_gpu) {
  auto fallback = launch::load_fallback(name, replacement, replacer_.signature(name, target_gpu));
  if (!fallback) return fallback.error();
  const auto holder = load_text(plan::trap_module(planned_.target(), name));
  if (!holder) return holder.error();
  return Held{*holder, name, {.host = *std::move(fallback)}};
}

// A pack's code is repaired as the program's own is.
Result<Held> PackKernels::load_pack_code(const pack::Replacement& replacement,
                                         std::string& methods) {
  const pack::PackCode& pack_code = *replacement.pack_code;
  const auto make = [&]() -> Result<std::unique_ptr<RepairedModule>> {
    ModulePlan planned{planned_.device,
                       planned_.machine,
                       {planned_.policy.mode},
                       {pack_code.module.container},
                       {pack_code.plan}};
    planned.plan.whole.skips = planned_.policy.skips;
    for (const plan::Method method : pack_code.plan.methods) {
      if (auto reason = trace::turned_off(method, {}, source_.file())) return Error{*reason};
    }
    auto made = RepairedModule::make(source_, planned, loader_, status_);
    if (!made) {
      const auto& [reason, kernels] = made.error();
      return Error{kernels.empty() ? reason : kernels.begin()->second.refusal};
    }
    if (const std::string_view caveat = plan::caveat_of(pack_code.plan.methods); !caveat.empty())
      trace::say(pack_code.module.file, {std::string(caveat)});
    if (pack_code.from_source || keeps_to_capability(source_, planned)) return *std::move(made);
    (*made)->unload_all_but(nullptr);
    return Error{std::string(kCapabilityAskedMeanwhile)};
  };
  auto known = repaired_.find(replacement.pack_code);
  if (known == repaired_.end()) known = repaired_.emplace(replacement.pack_code, make()).first;
  if (!known->second) return known->second.error();

  RepairedModule& repaired = **known->second;
  const auto holder = repaired.holder_of(replacement.name);
  if (!holder) return holder.error();
  const bool is_kernel = pack_code.inventory.kernels.contains(replacement.name);
  const plan::KernelPlan kernel_plan =
      is_kernel ? repaired.kernel_plan(replacement.name) : plan::KernelPlan();
  if (!kernel_plan.refusal.empty()) return Error{kernel_plan.refusal};
  for (const plan::Method method : repaired.methods()) methods += fmt::format(", then {}", method);
  return Held{holder->handle, replacement.name, kernel_plan};
}

Result<void*> PackKernels::load_text(const std::string& ptx) {
  if (const auto known = texts_.find(ptx); known != texts_.end()) return known->second;
  const Loader::Loaded loaded = loader_.load(ptx.c_str());
  if (loaded.status != 0) return refused_by_driver(loaded.status, loaded.log);
  return texts_[ptx] = loaded.handle;
}

bool PackKernels::assumed_other_than(int sm) const { return assumed_.size() > assumed_.count(sm); }

void PackKernels::unload_all() {
  for (auto& [pack_code, repaired] : repaired_) {
    if (repaired) (*repaired)->unload_all_but(nullptr);
  }
  for (const auto& [text, handle] : std::exchange(texts_, {})) loader_.unload(handle);
}

}  // namespace gpushim::modules
