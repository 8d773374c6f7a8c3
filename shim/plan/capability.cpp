#include "plan/capability.hpp"

#include <algorithm>
#include <cstdlib>

#include "image/empty.hpp"

namespace gpushim::plan {
namespace {

// Of the 666 modules of Paddle's libphi.so, one from another project has code for older GPUs.
constexpr std::size_t kStrandedForEachRunning = 50;
// So a healthy library is not read to its end.
constexpr std::size_t kEnoughRunning = 32;

bool has_ptx(const image::Container& module) {
  return std::ranges::count(module.images, image::Kind::kPtx, &image::Image::kind) > 0;
}

}  // namespace

bool CapabilitySurvey::add(const image::Container& module) {
  if (image::has_no_code(module)) return true;
  const Plan plan = plan_for(module, machine_, {mode_ == Mode::kAll ? mode_ : Mode::kSafe});
  if (plan.cause.empty() || (!plan.methods.empty() && plan.assumed_sm == 0))
    return ++running_ < kEnoughRunning;

  Stranded& stranded = stranded_.emplace_back(Stranded{.cause = plan.cause});
  if (plan.methods.empty()) return true;
  stranded.method = plan.methods.back();
  if (plan.image->kind == image::Kind::kCubin) stranded.sibling_sm = plan.assumed_sm;
  stranded.module.images =
      has_ptx(module) ? with_true_headers(module).images : std::vector{*plan.image};
  for (const image::Image& image : stranded.module.images) {
    if (image.kind == image::Kind::kPtx) ptx_targets_.insert(image.arch.sm);
  }
  return true;
}

bool CapabilitySurvey::add_substitute(const image::Container& module) {
  has_substitutes_ = has_substitutes_ || has_ptx(module);
  return add(module);
}

std::optional<Alteration> CapabilitySurvey::served_from(int sm) const {
  std::size_t counted = 0;
  std::size_t served = 0;
  const Stranded* first = nullptr;
  for (const Stranded& one : stranded_) {
    if (has_substitutes_ && !has_ptx(one.module)) continue;
    ++counted;
    if (one.sibling_sm != sm && image_picked_by(one.module, machine_, sm) == nullptr) continue;
    if (served++ == 0) first = &one;
  }
  if (first == nullptr || served * 4 < counted * 3 || skips_.forbid(first->method))
    return std::nullopt;
  return Alteration{sm, first->cause, first->method};
}

std::optional<Alteration> CapabilitySurvey::altered() const {
  if (mode_ == Mode::kOff || running_ >= kEnoughRunning ||
      running_ * kStrandedForEachRunning > stranded_.size())
    return std::nullopt;
  std::vector<int> targets(ptx_targets_.begin(), ptx_targets_.end());
  std::ranges::stable_sort(targets, {}, [&](int sm) { return std::abs(sm - machine_.sm); });
  const auto sibling = std::ranges::find_if(stranded_, &Stranded::sibling_sm);
  if (sibling != stranded_.end()) targets.push_back(sibling->sibling_sm);
  for (const int sm : targets) {
    if (const auto alteration = served_from(sm)) return alteration;
  }
  return std::nullopt;
}

ReportedSm capability_for(std::span<const image::Container> modules,
                          std::span<const image::Container> objects, const Machine& machine,
                          const Policy& policy) {
  CapabilitySurvey survey(machine, policy.mode, policy.skips);
  const bool open = std::ranges::all_of(modules, [&](auto& one) { return survey.add(one); });
  for (const image::Container& object : objects) survey.add_substitute(object);
  const auto altered = open ? survey.altered() : std::nullopt;
  return {altered ? altered->sm : machine.sm, altered.has_value()};
}

}  // namespace gpushim::plan
