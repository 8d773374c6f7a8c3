#pragma once

#include <functional>
#include <string>
#include <string_view>

// What libcublas and libcublasLt have in common. They do without NVIDIA's headers, which describe
// one release, while these objects serve several.
namespace simgpu::blas {

enum Status : int {
  kSuccess = 0,
  kNotInitialized = 1,
  kInvalidValue = 7,
  kArchMismatch = 8,
  kExecutionFailed = 13,
  kInternalError = 14,
  kNotSupported = 15,
};

// Ends the call with `status` unless the condition holds.
void demand(bool condition, Status status = kInvalidValue);
// Warns, and ends the call with a status that nobody takes for a refusal to fall back from.
[[noreturn]] void unsimulated(std::string_view what);

template <typename T>
T& given(T* pointer) {
  demand(pointer != nullptr);
  return *pointer;
}

// Makes one exported call: under the library's lock, open to --fail, and logged.
Status call(const char* name, const std::function<void()>& body);
// Adds to the running call's line in the log.
void note(std::string_view text);

// 120902 for 12.9.2.
int version();
inline int major() { return version() / 10000; }
// As the library reports it, which in cuBLAS 10 has a digit less.
int reported_version();
const char* status_name(Status status);
const char* status_text(Status status);
void get_property(int property, int* value);

}  // namespace simgpu::blas

// libcublas imports this from libcublasLt, as NVIDIA's imports functions that no manual has.
extern "C" int cublasLtSimulatedVersion();
