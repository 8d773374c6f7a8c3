#pragma once

#include <string>

#include "api/call.hpp"
#include "real/symbols.hpp"

namespace gpushim::blas {

inline constexpr int kInvalidValue = 7;
inline constexpr int kArchMismatch = 8;
inline constexpr int kExecutionFailed = 13;
inline constexpr int kNotSupported = 15;

// cuBLAS turned the call down before it did any work.
constexpr bool is_refusal(int status) {
  return status == kInvalidValue || status == kArchMismatch || status == kNotSupported;
}

// The copy of cuBLAS or cuBLASLt that a call went to, and so the one that owns its handle.
struct Library {
  real::Symbols symbols;
  int major = 0;
  std::string path;

  // Past the shim's wrappers.
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(symbols.find(name));
    return function != nullptr ? function(arguments...) : kNotSupported;
  }
};

// After a function's first time, this takes no lock.
const Library& library_of(const api::Call& call);

}  // namespace gpushim::blas
