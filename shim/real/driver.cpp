#include "real/driver.hpp"

#include <array>
#include <atomic>

#include "real/objects.hpp"

namespace gpushim::real {
namespace {

// Where the driver stood among the loaded objects, which holds until one is unloaded. PyTorch has
// hundreds before it.
struct alignas(8) DriverPlace {
  std::uint32_t unloads = 0;
  std::uint32_t index = 0;
};

constinit std::atomic<DriverPlace> driver_place;

// Visits the first one loaded: on WSL 2 it is the outer of two libraries. This takes no memory,
// since destructors call the driver.
template <typename Use>
void with_driver(Use use) {
  bool found = false;
  DriverPlace here;
  std::uint32_t first = 0;
  const auto visit = [&](const Object& object) {
    if (here.index == 0) {
      here.unloads = static_cast<std::uint32_t>(loader_counts().unloads);
      if (const DriverPlace known = driver_place; known.unloads == here.unloads)
        first = known.index;
    }
    if (here.index++ < first || found) return;
    found = file_name(object.loader_name).starts_with("libcuda.so") ||
            object.symbols().soname() == "libcuda.so.1";
    if (!found) return;
    driver_place = {here.unloads, here.index - 1};
    use(object);
  };
  each_object(std::cref(visit));
}

}  // namespace

void* driver_symbol(const char* name) {
  void* symbol = nullptr;
  with_driver([&](const Object& driver) { symbol = driver.symbols().find(name); });
  return symbol;
}

std::optional<std::string> driver_path() {
  std::optional<std::string> path;
  with_driver([&](const Object& driver) { path = driver.path(); });
  return path;
}

std::optional<Version> driver_version() {
  static constinit std::atomic<int> last{0};
  if (int number = 0; driver("cuDriverGetVersion", &number) == 0) last = number;
  return last != 0 ? std::optional(Version::from_cuda(last)) : std::nullopt;
}

std::optional<Device> device(int ordinal) {
  int major = 0;
  int minor = 0;
  constexpr const char* kQuery = "cuDeviceGetAttribute";
  if (driver(kQuery, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal) != 0 ||
      driver(kQuery, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal) != 0) {
    return std::nullopt;
  }
  std::array<char, 256> name{};
  driver("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), ordinal);
  return Device{ordinal, major * 10 + minor, name.data()};
}

std::vector<Device> devices() {
  int count = 0;
  std::vector<Device> found;
  if (driver("cuDeviceGetCount", &count) != 0) return found;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (auto one = device(ordinal)) found.push_back(std::move(*one));
  }
  return found;
}

std::optional<Device> current_device() {
  int ordinal = 0;
  return device(driver("cuCtxGetDevice", &ordinal) == 0 ? ordinal : 0);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  return driver("cuCtxGetCurrent", &context) == 0 ? context : nullptr;
}

LoadingScope::LoadingScope(CUcontext context)
    : relaxed_(driver("cuThreadExchangeStreamCaptureMode", &mode_) == 0),
      pushed_(context != nullptr && context != current_context() &&
              driver("cuCtxPushCurrent_v2", context) == 0) {}

LoadingScope::~LoadingScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver("cuCtxPopCurrent_v2", &popped);
  if (relaxed_) driver("cuThreadExchangeStreamCaptureMode", &mode_);
}

}  // namespace gpushim::real
