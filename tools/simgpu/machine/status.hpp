#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <string_view>

namespace simgpu {

// Thrown to end a driver call with an error. The entry point catches it.
struct Failure {
  CUresult status;
  std::string log;  // for the JIT error log
};

[[noreturn]] void fail(CUresult status, std::string log = {});

inline void require(bool condition, CUresult status = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) fail(status);
}

// What a pointer argument that must not be null points to.
template <typename T>
T& at(T* pointer) {
  if (pointer == nullptr) fail(CUDA_ERROR_INVALID_VALUE);
  return *pointer;
}

// Stores a result that the caller may decline by passing null.
template <typename T, typename Value>
void offer(T* pointer, const Value& value) {
  if (pointer != nullptr) *pointer = value;
}

// Says on standard error what the simulator cannot do or has found.
void warn(std::string_view message);
// Warns once, and fails with CUDA_ERROR_NOT_SUPPORTED.
[[noreturn]] void not_simulated(std::string_view what);

// Null for a number that is no status.
const char* status_name(int status);
const char* status_text(int status);
std::optional<int> status_named(std::string_view name);

}  // namespace simgpu
