#include "driver/loads.hpp"

#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "driver/link.hpp"
#include "driver/mend.hpp"
#include "driver/supplies.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"

namespace gpushim::driver {
namespace {

enum class From { kPointer, kFile };

constinit std::array<std::atomic<CUcontext>, 256> primary_contexts{};

JitOptions options_at(const api::Call& call, int names, int values, int count) {
  return {call.get<const CUjit_option*>(names), call.get<void**>(values),
          call.get<unsigned>(count)};
}

Loader library_loader(const api::Call& call) {
  constexpr unsigned kMostLibraryOptions = 16;
  Loader loader{.library = true, .options = options_at(call, 2, 3, 4)};
  for (unsigned i = 0; i < std::min(call.get<unsigned>(7), kMostLibraryOptions); ++i) {
    if (real::peek<int>(call.get<const int*>(5) + i) !=
        CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE)
      continue;
    loader.host_function_table = real::peek<void*>(call.get<void**>(6) + i).value_or(nullptr);
  }
  return loader;
}

std::string jit_log_for(const Verdict& verdict, int status) {
  const bool compiler_spoke =
      status == CUDA_ERROR_INVALID_PTX || status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (!compiler_spoke || verdict.damage || verdict.policy.closed) return {};
  return probe(verdict.code.main.bytes).log;
}

// Returns the status for the program. On success `unit.handle` is what the program gets.
int settle(const api::Call& call, Unit& unit, int status) {
  const bool may_overrule = !unit.loader.library && (pretending() || any_capability_altered());
  if (status == 0 && (adopt_linked(unit) || !may_overrule)) return 0;
  const auto device = real::current_device();
  auto verdict = device ? judge(unit.source, *device) : std::nullopt;
  if (!verdict) return checked(call, status);
  if (status == 0 && !verdict->overrules_driver()) return 0;

  const Trouble trouble{status != 0 ? status : verdict->whole().status, status == 0,
                        jit_log_for(*verdict, status)};
  if (status == 0) unit.loader.unload(unit.handle);
  unit.handle_is_anchor = true;
  if (unit.loader.library) health_of_library(unit);
  const Side& side = mend(call, unit, *std::move(verdict), trouble);
  unit.handle = side.stand_in ? side.stand_in->anchor() : nullptr;
  if (side.stand_in || status == 0) *call.get<void**>(0) = unit.handle;
  return side.stand_in ? 0 : trouble.status;
}

int load(api::Call& call, From from, Loader loader) {
  const int real_status = call.invoke();
  if (real_status != 0 && !plan::is_image_error(real_status)) return checked(call, real_status);
  const auto unit = std::make_shared<Unit>();
  unit->source = from == From::kFile
                     ? Source::from_file(call.get<const char*>(1), call.caller())
                     : Source::from_pointer(call.get<const void*>(1), call.caller());
  unit->loader = std::move(loader);
  if (!unit->loader.library) unit->loader.context = real::current_context();
  if (real_status == 0) unit->handle = *call.get<void**>(0);
  if (const int status = settle(call, *unit, real_status); status != 0) return status;

  unit->loader.options.detach();
  const bool repaired_module = !unit->loader.library && unit->handle_is_anchor;
  if (!unit->loader.library && !repaired_module) {
    unit->source.shed();
    unit->ran_as_given = !unit->from_link;
  }
  registry().add(unit->handle,
                 {unit, repaired_module ? unit->sides.begin()->second.stand_in.get() : nullptr});
  return 0;
}

std::atomic<CUcontext>& primary_context(int device) {
  return primary_contexts[static_cast<unsigned>(device) % primary_contexts.size()];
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

// Removing by unit, not by handle, is safe should another thread get the same handle meanwhile.
std::uint64_t unload(api::Call& call) {
  const auto known = registry().find(call.get<const void*>(0));
  const int status = call.invoke();
  if (status != 0 || !known || known->unit->handle != call.get<const void*>(0))
    return checked(call, status);
  Unit& unit = *known->unit;
  registry().remove(unit);
  const std::lock_guard lock(unit.mutex);
  for (auto& [sm, side] : unit.sides) {
    if (side.stand_in) side.stand_in->unload_all_but(unit.handle);
  }
  for (auto& [sm, supplies] : unit.supplies) supplies->unload_all();
  return 0;
}

std::uint64_t context_destroy(api::Call& call) {
  const std::uint64_t before = registry().serial();
  const int status = call.invoke();
  if (status == 0) registry().remove_context(call.get<CUcontext>(0), before);
  return checked(call, status);
}

std::uint64_t primary_context_retain(api::Call& call) {
  const int status = call.invoke();
  if (status == 0) primary_context(call.get<int>(1)) = *call.get<CUcontext*>(0);
  return checked(call, status);
}

std::uint64_t primary_context_end(api::Call& call) {
  const std::uint64_t before = registry().serial();
  const int status = call.invoke();
  if (status != 0) return checked(call, status);
  unsigned flags = 0;
  int active = 1;
  real::driver("cuDevicePrimaryCtxGetState", call.get<int>(0), &flags, &active);
  if (active == 0 || call.function().plain_name().starts_with("cuDevicePrimaryCtxReset")) {
    registry().remove_context(primary_context(call.get<int>(0)), before);
  }
  return 0;
}

}  // namespace gpushim::driver
