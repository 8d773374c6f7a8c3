#include "driver/own_fault.hpp"

#include <elf.h>

#include <algorithm>

#include "driver/capability.hpp"
#include "driver/graph_edges.hpp"
#include "driver/launch_site.hpp"
#include "driver/link_record.hpp"
#include "driver/queries.hpp"
#include "driver/registry.hpp"
#include "real/memory.hpp"

namespace gpushim::driver {
namespace {

bool is_repaired(const void* handle) {
  const auto known = registry().find(handle);
  if (!known) return false;
  const Unit& unit = *known->unit;
  return known->stand_in != nullptr || known->needs_watching() || unit.handle_is_anchor ||
         unit.supplied || unit.outlawed_on != 0 || !unit.linked.empty() ||
         unit.health == Unit::Health::kTroubled || unit.health == Unit::Health::kTroubledOnSomeGpus;
}

// Such a call has its kernel in a structure, or further on than the words that are looked at.
bool hides_its_kernel(std::string_view name) {
  const auto* kind = std::ranges::find(kLaunchCalls, name, &LaunchCall::name);
  return kind != kLaunchCalls.end() ? !is_direct(*kind) : name.ends_with("KernelMultiDevice");
}

}  // namespace

// The arguments are taken as bare words, since decoding them needs memory. A word that only looks
// like a handle costs an error, and never a wrong result.
bool is_safe_unhandled(const api::Call& call) noexcept try {
  constexpr int kSlotsWithHandles = 3;
  const std::string_view name = call.function().plain_name();
  if (tells_capability(name)) return tell_everyone_the_truth();
  if (call.function().library() != api::Library::kDriver || name.ends_with("Unload")) return true;
  // The driver may have taken code that this process must not run.
  const bool loads = name.starts_with("cuModuleLoad") || name.starts_with("cuLibraryLoad");
  if (loads && link_record_size(real::readable(call.get<const void*>(1), EI_NIDENT)) != 0)
    return false;
  if (loads || name.starts_with("cuLinkAdd")) return !pretending() && !any_capability_altered();
  if (name == "cuGraphAddDependencies_v2" || name == "cuStreamEndCapture") return !any_wait_removed;
  if (hides_its_kernel(name)) return !watching_launches() && !any_capability_altered();
  for (int slot = 0; slot < kSlotsWithHandles; ++slot) {
    if (is_repaired(call.get<const void*>(slot))) return false;
  }
  return true;
} catch (const std::exception&) {
  return true;  // the registry could not be made, so it knows of no repair
}

}  // namespace gpushim::driver
