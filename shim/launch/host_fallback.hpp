#pragma once

#include <memory>

#include "launch/site.hpp"
#include "pack/pack_code.hpp"

struct gpushim_launch;

namespace gpushim::launch {

// A function of a pack's that runs in place of one kernel.
struct HostFallback {
  std::string kernel;
  int (*function)(const gpushim_launch*) = nullptr;
  bool capturable = false;
  std::optional<image::Signature> signature;
  std::vector<std::size_t> sizes;
};

Result<std::shared_ptr<const HostFallback>> load_fallback(
    const std::string& kernel, const pack::Replacement& replacement,
    std::optional<image::Signature> signature);

struct HostOutcome {
  int status = 0;
  const char* refusal = nullptr;  // with no status, the original's stands
};

// `kind` must be direct.
HostOutcome run_fallback(const HostFallback& fallback, const api::Call& call,
                         const LaunchCall& kind);

}  // namespace gpushim::launch
