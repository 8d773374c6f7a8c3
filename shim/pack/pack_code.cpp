#include "pack/pack_code.hpp"

#include <algorithm>

#include "plan/explain.hpp"

namespace gpushim::pack {

Result<std::shared_ptr<const PackCode>> make_pack_code(Module module, const TargetGpu& target_gpu,
                                                       std::optional<int> sm, bool from_source) {
  const auto fault = [&](std::string_view why) { return make_error("{}: {}", module.file, why); };
  auto& images = module.container.images;
  const auto other = [&](const image::Image& image) { return image.arch.sm != sm; };
  if (!std::ranges::all_of(images, other)) std::erase_if(images, other);

  plan::Policy policy = target_gpu.policy;
  if (from_source) policy.reported.reset();
  plan::Plan plan = plan::plan_for(module.container, target_gpu.machine, policy);
  if (!plan.image || (!plan.cause.empty() && plan.methods.empty())) {
    if (plan.image && !plan.not_repaired.empty())
      return fault(std::string_view(plan.not_repaired).substr(0, plan.not_repaired.size() - 1));
    return fault(fmt::format("it has nothing that runs on sm_{}: it has {}", target_gpu.machine.sm,
                             plan::contents_words(images)));
  }
  auto inventory = inventory_of(*plan.image);
  if (!inventory) return fault(inventory.error().message);
  return std::make_shared<const PackCode>(
      PackCode{std::move(module), std::move(plan), *std::move(inventory), from_source});
}

}  // namespace gpushim::pack
