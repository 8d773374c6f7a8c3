#include "blas/gpu.hpp"

#include <map>
#include <mutex>

#include "api/functions.hpp"
#include "base/per_process.hpp"
#include "base/text.hpp"
#include "blas/kernels/bodies.hpp"
#include "real/context_identity.hpp"
#include "real/driver_function.hpp"

namespace gpushim::blas {
namespace {

constexpr std::int64_t kLargestGrid = 65535;

using real::DriverFunction;

constinit DriverFunction get_context{"cuCtxGetCurrent"}, get_device{"cuCtxGetDevice"},
    get_device_attribute{"cuDeviceGetAttribute"}, launch_kernel{"cuLaunchKernel"},
    allocate{"cuMemAllocAsync"}, allocate_from_pool{"cuMemAllocFromPoolAsync"},
    release{"cuMemFreeAsync"}, set_words{"cuMemsetD32Async"},
    get_capture_status{"cuStreamIsCapturing"},
    exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

// Outside a capture of their own, stream-ordered allocations and frees are among the calls that
// spoil another stream's capture. real::LoadingScope is too slow for every fallback.
template <typename... Arguments>
int beside_captures(DriverFunction& function, Arguments... arguments) {
  function.seek();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool relaxed = exchange_capture_mode(&mode) == 0;
  const int status = function(arguments...);
  if (relaxed) exchange_capture_mode(&mode);
  return status;
}

struct Loaded {
  std::optional<real::ContextIdentity> identity;
  std::map<Kernel, CUfunction> kernels;
};

struct State {
  std::mutex mutex;
  std::map<CUcontext, Loaded> contexts;
  std::map<CUdevice, CUmemoryPool> pools;  // null where the default pool must do
  std::map<CUdevice, Hardware> hardware;
};

constinit PerProcess<State> state;

Result<CUfunction> load(const Kernel& kernel) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  int status = real::driver("cuModuleLoadData", &module, ptx_of(kernel).c_str());
  if (status == 0) status = real::driver("cuModuleGetFunction", &function, module, kernel.name());
  if (status != 0) return driver_error(fmt::format("loading {}", kernel.name()), status);
  return function;
}

// The lock is not held while the driver compiles, so two threads may each load a kernel once.
Result<CUfunction> function_for(const Kernel& kernel) {
  CUcontext context = working_context();
  State& known = state.get();
  std::unique_lock lock(known.mutex);
  Loaded& loaded = known.contexts[context];
  if (loaded.identity && !loaded.identity->is(context)) loaded = {};
  if (const auto found = loaded.kernels.find(kernel); found != loaded.kernels.end())
    return found->second;
  std::optional<real::ContextIdentity> identity = loaded.identity;
  lock.unlock();

  const real::LoadingScope scope;
  auto function = load(kernel);
  if (function && !identity) identity = real::ContextIdentity::of(context);
  if (!function || !identity) return function;
  lock.lock();
  if (!loaded.identity) loaded.identity = identity;
  loaded.kernels.emplace(kernel, *function);
  return function;
}

// The default pool gives its memory back at each synchronisation, and mapping it again can take
// longer than the GEMM. Its threshold is the program's to set, so the shim has a pool of its own.
CUmemoryPool make_pool(CUdevice device) {
  const real::LoadingScope scope;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  CUmemoryPool pool = nullptr;
  if (real::driver("cuMemPoolCreate", &pool, &properties) != 0) return nullptr;
  cuuint64_t kept = kMostScratch;
  real::driver("cuMemPoolSetAttribute", pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
  return pool;
}

Hardware hardware_of(CUdevice device) {
  const real::Device gpu = real::device(device).value_or(real::Device{});
  int multiprocessors = 0;
  get_device_attribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  const auto is_named = [&](const char* word) { return gpu.name.find(word) != std::string::npos; };
  // The GTX 16 cards and their kin are sm_75 without tensor cores, and run `mma` slowly.
  const bool has_them = gpu.sm == 75 ? is_named("RTX") || is_named("Tesla") : gpu.sm >= 70;
  const bool reads_mma = real::driver_version() >= Version{10, 2};
  return {gpu.sm, multiprocessors, has_them && reads_mma};
}

// What `make` gave for the thread's GPU at the first call.
template <typename T>
T once_for_device(std::map<CUdevice, T> State::* member, T (*make)(CUdevice)) {
  CUdevice device = 0;
  if (get_device(&device) != 0) return {};
  State& known = state.get();
  std::map<CUdevice, T>& made = known.*member;
  std::unique_lock lock(known.mutex);
  if (const auto found = made.find(device); found != made.end()) return found->second;
  lock.unlock();
  const T fresh = make(device);
  lock.lock();
  return made.emplace(device, fresh).first->second;
}

}  // namespace

CUcontext working_context() {
  CUcontext context = nullptr;
  if (get_context(&context) != 0 || context != nullptr) return context;
  unsigned flags = 0;
  int active = 0;
  real::driver("cuDevicePrimaryCtxGetState", 0, &flags, &active);
  if (active == 0 || real::driver("cuDevicePrimaryCtxRetain", &context, 0) != 0) return nullptr;
  real::driver("cuCtxSetCurrent", context);
  real::driver("cuDevicePrimaryCtxRelease", 0);
  return context;
}

Hardware current_hardware() {
  working_context();
  return once_for_device(&State::hardware, hardware_of);
}

Gemm::Block largest_launch(const Kernel& kernel) {
  return {kLargestGrid * kernel.rows, kLargestGrid * kernel.columns, kLargestGrid};
}

std::optional<Error> launch(const Kernel& kernel, const void* parameter, Gemm::Block extent,
                            CUstream stream) {
  const auto function = function_for(kernel);
  if (!function) return function.error();
  const auto blocks = [](std::int64_t size, int side) {
    return static_cast<unsigned>(divide_up(size, side));
  };
  const int status = launch_kernel(
      *function, blocks(extent.rows, kernel.rows), blocks(extent.columns, kernel.columns),
      static_cast<unsigned>(extent.batches), kernel.threads, 1, 1, 0, stream, &parameter, nullptr);
  if (status != 0) return driver_error(fmt::format("launching {}", kernel.name()), status);
  return std::nullopt;
}

bool has_memory_pools() {
  CUdevice device = 0;
  int supported = 0;
  return get_device(&device) == 0 &&
         get_device_attribute(&supported, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device) ==
             0 &&
         supported != 0;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return get_capture_status(stream, &status) == 0 && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<Error> fill(std::uint64_t address, std::uint32_t word, std::size_t count,
                          CUstream stream) {
  const int status = set_words(address, word, count, stream);
  return status == 0 ? std::nullopt : std::optional(driver_error("cuMemsetD32Async", status));
}

Scratch::Scratch(std::int64_t size, CUstream stream) : stream_(stream) {
  if (size == 0) return;
  CUmemoryPool pool = once_for_device(&State::pools, make_pool);
  release.seek();
  status_ = pool != nullptr ? beside_captures(allocate_from_pool, &address_, size, pool, stream)
                            : beside_captures(allocate, &address_, size, stream);
}

Scratch::~Scratch() {
  if (status_ == 0 && address_ != 0) beside_captures(release, address_, stream_);
}

Error driver_error(std::string_view action, int status) {
  return {
      fmt::format("{} failed with {}", action, api::status_name(api::Library::kDriver, status))};
}

}  // namespace gpushim::blas
