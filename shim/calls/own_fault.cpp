#include "calls/own_fault.hpp"

#include <elf.h>

#include <algorithm>

#include "capability/answers.hpp"
#include "launch/site.hpp"
#include "modules/link_record.hpp"
#include "modules/registry.hpp"
#include "real/memory.hpp"

namespace gpushim::calls {
namespace {

bool is_repaired(const void* handle) {
  const auto known = modules::registry().find(handle);
  if (!known) return false;
  const modules::LoadedModule& module = *known->module;
  return known->repaired != nullptr || known->needs_watching() || module.handle_is_repaired ||
         module.supplied || module.stopped_on != 0 || !module.linked.empty() ||
         module.health == modules::LoadedModule::Health::kUnfit ||
         module.health == modules::LoadedModule::Health::kUnfitOnSomeGpus;
}

// Such a call has its kernel in a structure, or further on than the words that are looked at.
bool hides_its_kernel(std::string_view name) {
  const auto* kind = std::ranges::find(launch::kLaunchCalls, name, &launch::LaunchCall::name);
  return kind != launch::kLaunchCalls.end() ? !launch::is_direct(*kind)
                                            : name.ends_with("KernelMultiDevice");
}

}  // namespace

// The arguments are taken as bare words, since decoding them needs memory. A word that only looks
// like a handle costs an error, and never a wrong result.
bool is_safe_unhandled(const api::Call& call) noexcept try {
  constexpr int kSlotsWithHandles = 3;
  const std::string_view name = call.function().plain_name();
  if (capability::tells_capability(name)) return capability::tell_everyone_the_truth();
  if (call.function().library() != api::Library::kDriver || name.ends_with("Unload")) return true;
  // The driver may have taken code that this process must not run.
  const bool loads = name.starts_with("cuModuleLoad") || name.starts_with("cuLibraryLoad");
  if (loads && modules::link_record_size(real::readable(call.get<const void*>(1), EI_NIDENT)) != 0)
    return false;
  if (loads || name.starts_with("cuLinkAdd"))
    return !modules::pretending() && !capability::any_capability_altered();
  if (name == "cuGraphAddDependencies_v2" || name == "cuStreamEndCapture")
    return !modules::any_wait_removed;
  if (hides_its_kernel(name))
    return !modules::watching_launches() && !capability::any_capability_altered();
  for (int slot = 0; slot < kSlotsWithHandles; ++slot) {
    if (is_repaired(call.get<const void*>(slot))) return false;
  }
  return true;
} catch (const std::exception&) {
  return true;  // the registry could not be made, so it knows of no repair
}

}  // namespace gpushim::calls
