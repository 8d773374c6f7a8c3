#include "modules/registry.hpp"

#include <utility>

#include "base/shared_state.hpp"
#include "launch/shortcuts.hpp"

// The wrappers of launch calls test this byte.
extern "C" {
constinit std::atomic<std::uint8_t> gpushim_watching_launches{0};
}

namespace gpushim::modules {
namespace {

constexpr std::uint8_t kForGood = 1;
constexpr std::uint8_t kForNow = 2;

}  // namespace

void Registry::add(const void* handle, HandleInfo known) {
  known.serial = serial_++;
  if (known.kernel_plan.serialised) any_wait_removed = true;
  if (!known.module->loader.library) known.context = known.module->loader.context;
  const auto fresh = std::make_shared<const HandleInfo>(std::move(known));
  const std::lock_guard lock(mutex);
  const auto earlier = std::exchange(handles_[handle], fresh);
  const bool same = earlier && earlier->module == fresh->module &&
                    earlier->kernel == fresh->kernel &&
                    earlier->kernel_plan.refusal == fresh->kernel_plan.refusal &&
                    earlier->varies_by_gpu == fresh->varies_by_gpu;
  if (!same && (fresh->needs_watching() || (earlier && earlier->needs_watching())))
    launch::shortcuts.forget_all();
  if (earlier && earlier->module == fresh->module) return;
  if (earlier) {
    // It ended out of the shim's sight.
    std::erase(modules_[earlier->module.get()].handles, handle);
    if (earlier->module->handle == handle) remove_locked(*earlier->module);
  }
  Owned& owned = modules_[fresh->module.get()];
  owned.module = fresh->module;
  owned.handles.push_back(handle);
}

std::shared_ptr<const HandleInfo> Registry::find(const void* handle) {
  const std::lock_guard lock(mutex);
  const auto found = handles_.find(handle);
  return found != handles_.end() ? found->second : nullptr;
}

void Registry::remove(const LoadedModule& module) {
  const std::lock_guard lock(mutex);
  remove_locked(module);
}

void Registry::remove_locked(const LoadedModule& module) {
  const auto owned = modules_.extract(&module);
  if (!owned) return;
  for (const void* handle : owned.mapped().handles) handles_.erase(handle);
  launch::shortcuts.forget_all();
}

void Registry::remove_context(CUcontext context, std::uint64_t before) {
  if (context == nullptr) return;
  const std::lock_guard lock(mutex);
  for (auto& [module, owned] : modules_) {
    std::erase_if(owned.handles, [&](const void* handle) {
      const HandleInfo& known = *handles_.at(handle);
      return known.context == context && known.serial < before && handles_.erase(handle) > 0;
    });
  }
  std::erase_if(modules_, [](const auto& entry) { return entry.second.handles.empty(); });
  launch::shortcuts.forget_all();
}

std::vector<std::shared_ptr<LoadedModule>> Registry::all_modules() {
  const std::lock_guard lock(mutex);
  std::vector<std::shared_ptr<LoadedModule>> all;
  all.reserve(modules_.size());
  for (const auto& [address, owned] : modules_) all.push_back(owned.module);
  return all;
}

void Registry::forked() noexcept try {
  for (const auto& module : all_modules()) {
    if (const std::unique_lock lock(module->mutex, std::try_to_lock); lock) continue;
    abandoned_.push_back(module);
    remove(*module);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the child has no memory left.
}

Registry& registry() { return shared_state<Registry>(); }

void watch_launches() {
  launch::shortcuts.forget_all();
  gpushim_watching_launches |= kForGood;
}

bool watching_launches() { return (gpushim_watching_launches & kForGood) != 0; }

void watch_launches_for_now(bool on) {
  if (on) {
    gpushim_watching_launches |= kForNow;
  } else {
    gpushim_watching_launches &= kForGood;
  }
}

}  // namespace gpushim::modules
