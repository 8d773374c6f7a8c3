#include "hook/proc_address.hpp"

#include <cuda.h>

#include "explain/failure.hpp"
#include "hook/bindings.hpp"
#include "old_runtime/old_driver.hpp"
#include "real/objects.hpp"

namespace gpushim::hook {
namespace {

// A shim loaded after this one may answer with a pointer of its own, which no export matches. That
// is still safe to wrap if the name has had only one signature.
std::optional<api::Function> only_signature(std::string_view name, bool per_thread,
                                            api::IdRange candidates) {
  std::optional<api::Function> chosen;
  for (api::Function candidate{candidates.first}; candidate.id < candidates.end; ++candidate.id) {
    if (candidate.plain_name().substr(name.size()).starts_with('_')) return std::nullopt;
    if (candidate.name() == name || (per_thread && candidate.plain_name() == name))
      chosen = candidate;
  }
  return chosen;
}

// The driver chooses among a name's versions and stream variants; its exports tell which it chose.
std::optional<api::Function> identify(const char* name, const void* address, bool per_thread) {
  const auto owner = real::object_at(address);
  if (!owner) return std::nullopt;
  const real::Symbols symbols = owner->symbols();
  const auto candidates = api::functions_starting_with(name);
  for (api::Function candidate{candidates.first}; candidate.id < candidates.end; ++candidate.id) {
    if (symbols.find(candidate.name()) == address) return candidate;
  }
  if (api::library_in_file(owner->loader_name)) return std::nullopt;
  return only_signature(name, per_thread, candidates);
}

}  // namespace

std::uint64_t get_proc_address(api::Call& call) {
  const int status = call.invoke();
  const auto* name = call.get<const char*>(0);
  auto** result = call.get<void**>(1);
  old_runtime::note_version_asked(call.caller(), call.get<int>(2));
  // Asking for a name is how programs learn whether the driver has it.
  if (status == CUDA_ERROR_NOT_FOUND) return status;
  if (status == 0 && name != nullptr && result != nullptr && *result != nullptr) {
    const bool per_thread = (call.get<int>(3) & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
    if (const auto function = identify(name, *result, per_thread))
      *result = wrap(*function, *result);
  }
  return explain::checked(call, status);
}

}  // namespace gpushim::hook
