#include "plan/capability.hpp"

#include <algorithm>
#include <array>

namespace gpushim::plan {

bool CapabilitySurvey::add(const image::Container& module) {
  std::vector<int> targets;
  bool runs = image::choose(module, machine_.sm, machine_.allowed) != nullptr;
  for (const image::Image& image : module.images) {
    if (image.kind != image::Kind::kPtx) continue;
    targets.push_back(image.arch.sm);
    runs = runs || image.arch.sm <= machine_.sm;
  }
  if (runs) {
    shared_targets_.emplace();
  } else if (targets.empty()) {
    // nvcc's device link step adds a module of machine code to every program. Such a module cannot
    // run whatever the answer, so it has no say.
    return !shared_targets_ || !shared_targets_->empty();
  } else if (!shared_targets_) {
    shared_targets_ = targets;
  } else {
    std::erase_if(*shared_targets_, [&](int sm) { return std::ranges::count(targets, sm) == 0; });
  }
  return !shared_targets_->empty();
}

std::optional<int> CapabilitySurvey::altered() const {
  if (!shared_targets_ || shared_targets_->empty() || !machine_.allowed.ptx) return std::nullopt;
  return std::ranges::min(*shared_targets_);
}

bool is_nvidia_library(std::string_view path) {
  constexpr auto kStems = std::to_array<std::string_view>(
      {"libcuda.",     "libcudart",     "libcublas",   "libcudnn",   "libcudss",
       "libcufft",     "libcufile",     "libcupti",    "libcurand",  "libcusolver",
       "libcusparse",  "libcustatevec", "libcutensor", "libnccl.",   "libnccl-",
       "libnpp",       "libnvblas",     "libnvcuvid",  "libnvidia-", "libnvinfer",
       "libnvJitLink", "libnvjpeg",     "libnvoptix",  "libnvrtc",   "libnvshmem"});
  return std::ranges::any_of(kStems, [&](auto stem) { return file_name(path).starts_with(stem); });
}

}  // namespace gpushim::plan
