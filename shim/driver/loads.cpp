#include "driver/loads.hpp"

#include <utility>

#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "driver/link.hpp"
#include "driver/mend.hpp"
#include "driver/outdated_code.hpp"
#include "driver/supplies.hpp"
#include "plan/statuses.hpp"
#include "real/memory.hpp"

namespace gpushim::driver {
namespace {

enum class From { kPointer, kFile };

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

// If so, settle() has held the module to that capability.
bool hears_altered_capability(const Source& source) {
  const auto device = any_capability_altered() ? real::current_device() : std::nullopt;
  return device && told(source.host_file(), *device).value_or(plan::Told{}).altered;
}

// Returns the status for the program. On success `unit.handle` is what the program gets.
int settle(const api::Call& call, Unit& unit, int status) {
  const bool may_overrule = !unit.loader.library && (pretending() || any_capability_altered());
  if (const int refused = status == 0 ? adopt_linked(call, unit) : 0; refused != 0) {
    unit.loader.unload(std::exchange(*call.get<void**>(0), nullptr));
    return refused;
  }
  if (status == 0 && (unit.from_link || !may_overrule)) return 0;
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
  const unsigned answers_before = answers_given();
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
    unit->ran_as_given = !unit->from_link && !hears_altered_capability(unit->source);
  }
  registry().add(unit->handle,
                 {unit, repaired_module ? unit->sides.begin()->second.stand_in.get() : nullptr});
  // A thread that asked in the meantime did not find this module in the registry.
  if (const auto device = answers_given() != answers_before ? real::current_device() : std::nullopt)
    stop_if_outdated(*unit, *device);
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

}  // namespace gpushim::driver
