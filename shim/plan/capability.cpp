#include "plan/capability.hpp"

#include <algorithm>
#include <array>

#include "image/kept_ptx.hpp"
#include "plan/sibling.hpp"

namespace gpushim::plan {

bool CapabilitySurvey::add(const image::Container& module) {
  std::vector<int> targets;
  bool runs = image::choose(module, machine_.sm, machine_.allowed) != nullptr;
  const bool has_ptx =
      std::ranges::count(module.images, image::Kind::kPtx, &image::Image::kind) > 0;
  const image::Container with_ptx = runs || has_ptx ? module : image::kept_ptx(module);
  for (const image::Image& image : with_ptx.images) {
    if (image.kind != image::Kind::kPtx) continue;
    targets.push_back(image.arch.sm);
    runs = runs || image.arch.sm <= machine_.sm;
  }
  if (runs) {
    shared_targets_.emplace();
  } else if (targets.empty()) {
    // nvcc's device link step adds a module of machine code to every program. Such a module cannot
    // run whatever the answer, so it has no say.
    if (const image::Image* sibling = sibling_image(module, machine_.sm))
      sibling_ = sibling->arch.sm;
    return !shared_targets_ || !shared_targets_->empty();
  } else if (!shared_targets_) {
    shared_targets_ = targets;
  } else {
    std::erase_if(*shared_targets_, [&](int sm) { return std::ranges::count(targets, sm) == 0; });
  }
  return !shared_targets_->empty();
}

std::optional<int> CapabilitySurvey::altered() const {
  if (!shared_targets_)
    return mode_ == Mode::kAll && machine_.allowed.cubin ? sibling_ : std::nullopt;
  if (shared_targets_->empty() || !machine_.allowed.ptx) return std::nullopt;
  return std::ranges::min(*shared_targets_);
}

bool is_nvidia_library(std::string_view path) {
  constexpr auto kStems = std::to_array<std::string_view>(
      {"libcuda.",       "libcudart",     "libcublas",   "libcudnn",         "libcudss",
       "libcufft",       "libcufile",     "libcupti",    "libcurand",        "libcusolver",
       "libcusparse",    "libcustatevec", "libcutensor", "libnccl.",         "libnccl-",
       "libnpp",         "libnvblas",     "libnvcuvid",  "libnvidia-",       "libnvinfer",
       "libnvJitLink",   "libnvjpeg",     "libnvoptix",  "libnvrtc",         "libnvshmem",
       "libcheckpoint.", "libcudadevrt",  "libnvperf_",  "libpcsamplingutil"});
  return std::ranges::any_of(kStems, [&](auto stem) { return file_name(path).starts_with(stem); });
}

}  // namespace gpushim::plan
