#include "simgpu/driver/entry.hpp"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "simgpu/machine/calls.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

constexpr int kFirstWithPerThreadStreams = 7000;

struct Call {
  const Entry* entry = nullptr;
  std::string notes;
};

std::mutex lock;
Call* current = nullptr;
thread_local bool in_callback = false;

std::vector<const Entry*>& entries() {
  static auto& all = *new std::vector<const Entry*>;
  return all;
}

void warn_of_unknown_failures() {
  for (const InjectedFailure& failure : settings().failures) {
    const auto named = [&](const Entry* entry) {
      return failure.call == entry->name || failure.call == entry->base;
    };
    if (failure.call.starts_with("cublas") || std::ranges::any_of(entries(), named)) continue;
    warn(fmt::format("--fail: the simulated driver has no function {}.", failure.call));
  }
}

void inject_failures(const Entry& entry) {
  static bool warned = false;
  if (!std::exchange(warned, true)) warn_of_unknown_failures();
  const auto status = static_cast<CUresult>(injected_status(entry.name));
  require(status == CUDA_SUCCESS, status);
}

CUresult attempt(const Entry& entry, void (*body)(void*), void* closure) try {
  inject_failures(entry);
  require(entry.since <= settings().driver_number(), CUDA_ERROR_NOT_SUPPORTED);
  body(closure);
  return CUDA_SUCCESS;
} catch (const Failure& failure) {
  return failure.status;
} catch (const std::bad_alloc&) {
  return CUDA_ERROR_OUT_OF_MEMORY;
} catch (const std::exception& error) {
  warn(fmt::format("{} failed inside the simulator: {}", entry.name, error.what()));
  return CUDA_ERROR_UNKNOWN;
}

// The newest ABI no newer than `version`. As in driver 595, a function that has a per-thread form
// never answers a request for that with its legacy form.
CUdriverProcAddressQueryResult look_up(const char* name, void** address, int version,
                                       cuuint64_t flags) {
  require(name != nullptr && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
          version <= settings().driver_number());
  note(fmt::format("name={}", name));
  if (std::ranges::none_of(entries(), [&](auto* one) { return one->base == name; })) {
    void* const function = unsimulated_function(name);
    if (function == nullptr) return CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    at(address) = function;
    return CU_GET_PROC_ADDRESS_SUCCESS;
  }
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
                          std::ranges::any_of(entries(), [&](auto* one) {
                            return one->per_thread && one->base == name;
                          });
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  const Entry* best = nullptr;
  for (const Entry* entry : entries()) {
    if (entry->base != name || entry->per_thread != per_thread) continue;
    if (entry->since > settings().driver_number()) continue;
    result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry->since > version) continue;
    if (best == nullptr || entry->since > best->since) best = entry;
  }
  if (best == nullptr) return result;
  at(address) = reinterpret_cast<void*>(best->address);
  return CU_GET_PROC_ADDRESS_SUCCESS;
}

void get_proc_address(const char* name, void** address, int version, cuuint64_t flags) {
  require(look_up(name, address, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS,
          CUDA_ERROR_NOT_FOUND);
}

void get_proc_address_v2(const char* name, void** address, int version, cuuint64_t flags,
                         CUdriverProcAddressQueryResult* result) {
  at(address) = nullptr;
  offer(result, look_up(name, address, version, flags));
}

// NVRTC asks for a private table whenever a driver is present, and does without.
void get_export_table() { fail(CUDA_ERROR_NOT_SUPPORTED); }

template <const char* (*describe)(int)>
void get_error(int status, const char** text) {
  at(text) = describe(status);
  require(*text != nullptr);
}

void get_version(int* version) { at(version) = settings().driver_number(); }

}  // namespace

Entry::Entry(const char* exported_name, int first_version, void (*exported_address)())
    : name(exported_name),
      base(base_name(name)),
      per_thread(name.ends_with("_ptsz") || name.ends_with("_ptds")),
      since(per_thread ? std::max(first_version, kFirstWithPerThreadStreams) : first_version),
      address(exported_address) {
  entries().push_back(this);
}

CUresult dispatch(const Entry& entry, void (*body)(void*), void* closure) {
  if (in_callback) return CUDA_ERROR_NOT_PERMITTED;
  const std::lock_guard guard(lock);
  Call call{&entry};
  current = &call;
  const CUresult status = attempt(entry, body, closure);
  current = nullptr;
  log_call(entry.name, status, call.notes);
  return status;
}

bool per_thread_call() { return current->entry->per_thread; }

void note(std::string_view text) {
  if (!settings().log.empty()) current->notes += fmt::format(" {}", text);
}

void call_back(void (*function)(void*), void* data) {
  in_callback = true;
  function(data);
  in_callback = false;
}

SIMGPU_ENTRY(cuGetProcAddress, 11030, get_proc_address);
SIMGPU_ENTRY(cuGetProcAddress_v2, 12000, get_proc_address_v2);
SIMGPU_ENTRY(cuGetExportTable, 3000, get_export_table);
SIMGPU_ENTRY(cuGetErrorName, 6000, get_error<status_name>);
SIMGPU_ENTRY(cuGetErrorString, 6000, get_error<status_text>);
SIMGPU_ENTRY(cuDriverGetVersion, 2020, get_version);

}  // namespace simgpu
