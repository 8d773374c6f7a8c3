#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <vector>

#include "base/version.hpp"

namespace gpushim::real {

// From the driver library that the program has loaded. The shim never loads or starts one.
void* driver_symbol(const char* name);
std::optional<std::string> driver_path();

// Calls the real driver past the shim's wrappers, by the exact exported name.
template <typename... Arguments>
int driver(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(driver_symbol(name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

struct Device {
  int ordinal = 0;
  int sm = 0;
  std::string name;
};

// A runtime unloads a driver that is too old for it, so this remembers the last one that answered.
std::optional<Version> driver_version();
// Empty before the program's cuInit has succeeded.
std::vector<Device> devices();
std::optional<Device> device(int ordinal);
// That of the thread's context, else the first.
std::optional<Device> current_device();
CUcontext current_context();

// Makes a context current, and lets the shim load code while any thread captures a graph.
class LoadingScope {
 public:
  explicit LoadingScope(CUcontext context = nullptr);
  ~LoadingScope();
  LoadingScope(const LoadingScope&) = delete;
  LoadingScope& operator=(const LoadingScope&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool relaxed_;
  bool pushed_;
};

}  // namespace gpushim::real
