#pragma once

#include <cstdint>

namespace gpushim::api {

enum class Library : std::uint8_t {
  kDriver,
  kRuntime,
  kCublas,
  kCublasLt,
  kCudnn,
  kNvrtc,
  kNvml,
  kNvvm,
  kCufft,
  kCurand,
  kCusolver,
  kCusparse,
  kNccl,
  kNvJitLink
};

// The shim decides which copy of these a call goes to, and repairs none of their calls.
constexpr bool is_only_exchanged(Library library) { return library >= Library::kCufft; }
// Of these it does not look at the result either.
constexpr bool is_only_forwarded(Library library) { return library >= Library::kNccl; }

}  // namespace gpushim::api
