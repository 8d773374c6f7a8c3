#include "calls/queries.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "cache/failed_checks.hpp"
#include "calls/answering.hpp"
#include "calls/same_library.hpp"
#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "modules/machine.hpp"
#include "plan/origin.hpp"
#include "real/objects.hpp"
#include "trace/backtrace.hpp"

namespace gpushim::calls {
namespace {

constexpr int kAboveAnyGpu = 256;

// Programs ask in their inner loops. Each word has a caller's address, a GPU's true capability and
// the answer, which never changes.
constinit std::array<std::atomic<std::uint64_t>, 509> recent_answers{};
constinit std::atomic<bool> any_recent_answer{false};

struct AskedGpu {
  real::Device device;
  Version driver;
};

// Another shim passes the question on for someone else.
std::optional<real::Object> asker_of(const api::Call& call) {
  const auto is_shim_too = [&](const std::optional<real::Object>& object) {
    return object && !plan::is_nvidia_library(object->loader_name) &&
           object->symbols().find(call.function().name()) != nullptr;
  };
  const auto caller = real::object_at(call.caller());
  if (!is_shim_too(caller)) return caller;
  for (const void* frame : trace::backtrace()) {
    if (auto object = real::object_at(frame); !is_shim_too(object)) return object;
  }
  return caller;
}

// What the caller is to hear of a GPU whose true capability it has just been given.
template <typename DescribeGpu>
int reported_sm(const api::Call& call, int real_sm, DescribeGpu describe_gpu) try {
  if (real_sm <= 0 || real_sm >= kAboveAnyGpu) return real_sm;
  const std::uint64_t key =
      reinterpret_cast<std::uintptr_t>(call.caller()) * kAboveAnyGpu + real_sm;
  auto& recent = recent_answers[key % recent_answers.size()];
  if (const std::uint64_t word = recent; word / kAboveAnyGpu == key)
    return static_cast<int>(word % kAboveAnyGpu);

  const auto asker = asker_of(call);
  int sm = real_sm;
  if (!asker || !plan::is_nvidia_library(asker->loader_name)) {
    const AskedGpu gpu = describe_gpu();
    sm = answer_for(call, asker ? asker->path() : real::program_path(), gpu.device, gpu.driver);
  }
  if ((!asker || asker->contains(call.caller())) && sm < kAboveAnyGpu) {
    any_recent_answer = true;
    recent = key * kAboveAnyGpu + sm;
  }
  return sm;
} catch (const std::exception&) {
  if (capability::tell_everyone_the_truth()) return real_sm;
  throw;
}

template <typename DescribeGpu>
void alter(const api::Call& call, int& major, int& minor, DescribeGpu describe_gpu) {
  const int real_sm = major * 10 + minor;
  const int sm = reported_sm(call, real_sm, [&] { return describe_gpu(real_sm); });
  if (sm == real_sm) return;
  major = sm / 10;
  minor = sm % 10;
}

auto cuda_gpu(int ordinal) {
  return [ordinal](int sm) {
    const std::string name = real::device(ordinal).value_or(real::Device{.name = "GPU"}).name;
    return AskedGpu{{ordinal, sm, name}, real::driver_version().value_or(Version{})};
  };
}

// NVML answers before the driver has been loaded.
auto nvml_gpu(const api::Call& call) {
  return [&call](int sm) {
    std::array<char, 96> name{"GPU"};
    int index = 0;
    int version = 0;
    call_in_same_library(call, "nvmlDeviceGetName", call.get<void*>(0), name.data(), name.size());
    call_in_same_library(call, "nvmlDeviceGetIndex", call.get<void*>(0), &index);
    call_in_same_library(call, "nvmlSystemGetCudaDriverVersion", &version);
    return AskedGpu{{index, sm, name.data()}, Version::from_cuda(version)};
  };
}

// nvmlDeviceArchitecture_t counts the generations from Kepler, which is 2.
unsigned nvml_generation_of(int sm) {
  constexpr std::array kFirstOfEach = {30, 50, 60, 70, 75, 80, 89, 90, 100};
  return 1 + std::ranges::count_if(kFirstOfEach, [&](int first) { return first <= sm; });
}

// CUDA 10.0 moved all of cudaDeviceProp but its name. Where it has had the warp's size since then,
// it used to have the most blocks in y.
int* major_and_minor_in(char* properties) {
  constexpr std::size_t kWarpSizeAt = 308;
  constexpr std::size_t kMajorAt = 360;
  constexpr std::size_t kOldMajorAt = 328;
  constexpr int kMostBlocksInY = 65535;
  const bool old = *reinterpret_cast<const int*>(properties + kWarpSizeAt) == kMostBlocksInY;
  return reinterpret_cast<int*>(properties + (old ? kOldMajorAt : kMajorAt));
}

// What the caller is to hear of a block's most shared memory. This fixes no answer: before its
// group has asked for the capability, it hears the truth.
std::uint64_t reported_shared_bytes(const api::Call& call, int ordinal, std::uint64_t real_bytes) {
  if (real_bytes >= plan::kLeastHeardSharedBytes || !capability::any_capability_altered())
    return real_bytes;
  const auto asker = asker_of(call);
  const auto device = real::device(ordinal);
  if (!device || (asker && plan::is_nvidia_library(asker->loader_name))) return real_bytes;
  const std::string file = asker ? asker->path() : real::program_path();
  const auto answer = capability::own_answer(file, *device);
  plan::Skips skips = modules::skips_for(file);
  skips.failed = &cache::failed_families(*device);
  const bool is_served = answer && answer->reported.altered &&
                         most_shared_bytes(answer->heard_sm(device->sm)) > real_bytes &&
                         answer->reason.method != plan::method::kPack &&
                         !skips.forbid(plan::method::kSpillShared);
  return is_served ? plan::kLeastHeardSharedBytes : real_bytes;
}

// Null before CUDA 10.0.
std::size_t* most_shared_bytes_in(const api::Call& call, char* properties) {
  constexpr std::size_t kSince10At = 696;
  constexpr std::size_t kSince13At = 672;
  int number = 0;
  call_in_same_library(call, "cudaRuntimeGetVersion", &number);
  const int major = Version::from_cuda(number).major;
  if (major < 10) return nullptr;
  return reinterpret_cast<std::size_t*>(properties + (major < 13 ? kSince10At : kSince13At));
}

}  // namespace

// The driver's and the runtime's take the same arguments and number their attributes alike.
std::uint64_t device_get_attribute(api::Call& call) {
  constexpr int kMajor = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  constexpr int kMinor = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR;
  const int status = call.invoke();
  const int attribute = call.get<int>(1);
  if (status == 0 && attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) {
    int& bytes = *call.get<int*>(0);
    bytes = static_cast<int>(reported_shared_bytes(call, call.get<int>(2), bytes));
  }
  if (status != 0 || (attribute != kMajor && attribute != kMinor))
    return explain::checked(call, status);
  int& asked = *call.get<int*>(0);
  int other = 0;
  const auto query = reinterpret_cast<int (*)(int*, int, int)>(
      const_cast<void*>(static_cast<const void*>(call.binding().real)));
  if (query(&other, kMajor + kMinor - attribute, call.get<int>(2)) != 0) return status;
  alter(call, attribute == kMajor ? asked : other, attribute == kMajor ? other : asked,
        cuda_gpu(call.get<int>(2)));
  return status;
}

std::uint64_t device_compute_capability(api::Call& call) {
  const int status = call.invoke();
  if (status == 0) alter(call, *call.get<int*>(0), *call.get<int*>(1), cuda_gpu(call.get<int>(2)));
  return explain::checked(call, status);
}

std::uint64_t get_device_properties(api::Call& call) {
  const int status = call.invoke();
  if (status != 0) return explain::checked(call, status);
  int* fields = major_and_minor_in(call.get<char*>(0));
  const int real_major = fields[0];
  if (fields[0] > 0 && fields[0] < kAboveAnyGpu)
    alter(call, fields[0], fields[1], cuda_gpu(call.get<int>(1)));
  if (fields[0] == real_major) return status;
  if (std::size_t* bytes = most_shared_bytes_in(call, call.get<char*>(0)))
    *bytes = reported_shared_bytes(call, call.get<int>(1), *bytes);
  return status;
}

// NVML's failures are not traced: monitors such as nvidia-smi provoke them all day.
std::uint64_t nvml_compute_capability(api::Call& call) {
  const int status = call.invoke();
  if (status == 0) alter(call, *call.get<int*>(1), *call.get<int*>(2), nvml_gpu(call));
  return status;
}

std::uint64_t nvml_architecture(api::Call& call) {
  const int status = call.invoke();
  int major = 0;
  int minor = 0;
  if (status != 0 || !call_in_same_library(call, "nvmlDeviceGetCudaComputeCapability",
                                           call.get<void*>(0), &major, &minor))
    return status;
  const int real_sm = major * 10 + minor;
  alter(call, major, minor, nvml_gpu(call));
  if (const int sm = major * 10 + minor; sm != real_sm)
    *call.get<unsigned*>(1) = nvml_generation_of(sm);
  return status;
}

void forget_askers() {
  if (!any_recent_answer) return;
  for (auto& recent : recent_answers) recent = 0;
}

}  // namespace gpushim::calls
