// What NVML says of the machine. Like NVIDIA's, it sees every GPU whatever CUDA_VISIBLE_DEVICES is.

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "base/text.hpp"
#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status_row.hpp"

namespace simgpu {
namespace {

constexpr unsigned kNvidiaVendorId = 0x10de;

constexpr StatusRow kTexts[] = {
    {NVML_SUCCESS, "Success"},
    {NVML_ERROR_UNINITIALIZED, "Uninitialized"},
    {NVML_ERROR_INVALID_ARGUMENT, "Invalid Argument"},
    {NVML_ERROR_NOT_SUPPORTED, "Not Supported"},
    {NVML_ERROR_NOT_FOUND, "Not Found"},
    {NVML_ERROR_INSUFFICIENT_SIZE, "Insufficient Size"},
    {NVML_ERROR_ARGUMENT_VERSION_MISMATCH, "Argument Version Mismatch"},
};

std::atomic<int> users = 0;

void require(bool condition, nvmlReturn_t status = NVML_ERROR_INVALID_ARGUMENT) {
  if (!condition) throw status;
}

template <typename T>
T& at(T* pointer) {
  if (pointer == nullptr) throw NVML_ERROR_INVALID_ARGUMENT;
  return *pointer;
}

template <typename Body>
nvmlReturn_t answer(Body body) try {
  require(users > 0, NVML_ERROR_UNINITIALIZED);
  body();
  return NVML_SUCCESS;
} catch (const nvmlReturn_t status) {
  return status;
}

nvmlDevice_t handle_of(const Card& card) {
  return reinterpret_cast<nvmlDevice_t>(const_cast<Card*>(&card));
}

template <typename Predicate>
const Card& find_card(Predicate matches, nvmlReturn_t otherwise) {
  for (const Card& card : settings().installed) {
    if (matches(card)) return card;
  }
  throw otherwise;
}

const Card& card_of(nvmlDevice_t device) {
  return find_card([&](const Card& card) { return handle_of(card) == device; },
                   NVML_ERROR_INVALID_ARGUMENT);
}

void give_text(char* out, unsigned size, const std::string& text) {
  require(text.size() < size, NVML_ERROR_INSUFFICIENT_SIZE);
  std::memcpy(&at(out), text.c_str(), text.size() + 1);
}

std::string uuid_text(const Card& card) {
  std::string text = "GPU";
  for (std::size_t i = 0; i < card.uuid().size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[card.uuid()[i] >> shift & 15];
  }
  return text;
}

// Only the branch is a fact.
std::string driver_version() { return fmt::format("{}.00.00", driver_branch(settings().driver)); }

// Each process has a machine of its own, so this is all that is in use.
unsigned long long bytes_used(const Card& card) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return 0;
  const auto ask = reinterpret_cast<std::size_t (*)(int)>(dlsym(driver, "simgpu_bytes_used"));
  const std::size_t bytes = ask != nullptr ? ask(card.index) : 0;
  dlclose(driver);
  return bytes;
}

template <typename Memory>
void give_memory(nvmlDevice_t device, Memory& out) {
  out.total = card_of(device).gpu->memory_bytes();
  out.used = bytes_used(card_of(device));
  out.free = out.total - out.used;
}

template <typename Process>
nvmlReturn_t list_processes(nvmlDevice_t device, unsigned* count, Process* out) {
  return answer([&] {
    Process process{static_cast<unsigned>(getpid()), bytes_used(card_of(device))};
    if constexpr (requires { process.gpuInstanceId; }) {
      process.gpuInstanceId = process.computeInstanceId = ~0U;
    }
    const unsigned room = at(count);
    *count = process.usedGpuMemory > 0 ? 1 : 0;
    require(room >= *count, NVML_ERROR_INSUFFICIENT_SIZE);
    if (*count > 0) at(out) = process;
  });
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) {
  ++users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2() { return nvmlInitWithFlags(0); }
nvmlReturn_t nvmlInit() { return nvmlInitWithFlags(0); }

nvmlReturn_t nvmlShutdown() {
  return answer([] { --users; });
}

const char* nvmlErrorString(nvmlReturn_t status) {
  return text_in(kTexts, status, "Unknown Error");
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* out, unsigned size) {
  return answer([&] { give_text(out, size, driver_version()); });
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char* out, unsigned size) {
  return answer([&] {
    give_text(out, size, fmt::format("{}.{}", settings().driver.major, driver_version()));
  });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* out) {
  return answer([&] { at(out) = settings().driver_number(); });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* out) {
  return nvmlSystemGetCudaDriverVersion_v2(out);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* out) {
  return answer([&] { at(out) = settings().installed.size(); });
}

nvmlReturn_t nvmlDeviceGetCount(unsigned* out) { return nvmlDeviceGetCount_v2(out); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* out) {
  return answer([&] {
    require(index < settings().installed.size());
    at(out) = handle_of(settings().installed[index]);
  });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* out) {
  return nvmlDeviceGetHandleByIndex_v2(index, out);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* out) {
  const auto matches = [&](const Card& card) { return uuid_text(card) == &at(uuid); };
  return answer([&] { at(out) = handle_of(find_card(matches, NVML_ERROR_NOT_FOUND)); });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* address, nvmlDevice_t* out) {
  const auto matches = [&](const Card& card) { return card.is_at(&at(address)); };
  return answer([&] { at(out) = handle_of(find_card(matches, NVML_ERROR_NOT_FOUND)); });
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* out) {
  return answer([&] { at(out) = card_of(device).index; });
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* out) {
  return nvmlDeviceGetIndex(device, out);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* out, unsigned size) {
  return answer([&] { give_text(out, size, card_of(device).name()); });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* out, unsigned size) {
  return answer([&] { give_text(out, size, uuid_text(card_of(device))); });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* out) {
  return answer([&] {
    const unsigned bus = card_of(device).bus();
    at(out) = {.bus = bus, .pciDeviceId = kNvidiaVendorId};
    std::snprintf(out->busIdLegacy, sizeof out->busIdLegacy, "0000:%02X:00.0", bus & 0xff);
    std::snprintf(out->busId, sizeof out->busId, "00000000:%02X:00.0", bus);
  });
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return answer([&] {
    at(major) = card_of(device).gpu->sm / 10;
    at(minor) = card_of(device).gpu->sm % 10;
  });
}

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t* out) {
  return answer([&] {
    const int sm = card_of(device).gpu->sm;
    at(out) = sm < 50    ? NVML_DEVICE_ARCH_KEPLER
              : sm < 60  ? NVML_DEVICE_ARCH_MAXWELL
              : sm < 70  ? NVML_DEVICE_ARCH_PASCAL
              : sm < 75  ? NVML_DEVICE_ARCH_VOLTA
              : sm < 80  ? NVML_DEVICE_ARCH_TURING
              : sm < 89  ? NVML_DEVICE_ARCH_AMPERE
              : sm < 90  ? NVML_DEVICE_ARCH_ADA
              : sm < 100 ? NVML_DEVICE_ARCH_HOPPER
                         : NVML_DEVICE_ARCH_BLACKWELL;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* out) {
  return answer([&] { give_memory(device, at(out)); });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* out) {
  return answer([&] {
    require(at(out).version == nvmlMemory_v2, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    out->reserved = 0;
    give_memory(device, *out);
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_v1_t* out) {
  return list_processes(device, count, out);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_v2_t* out) {
  return list_processes(device, count, out);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* out) {
  return list_processes(device, count, out);
}

}  // extern "C"

}  // namespace simgpu
