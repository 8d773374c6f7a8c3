#include "driver/registry.hpp"

#include <utility>

#include "base/shared_state.hpp"
#include "driver/graph_edges.hpp"
#include "driver/shortcuts.hpp"

// The wrappers of launch calls test this byte.
extern "C" {
constinit std::atomic<std::uint8_t> gpushim_watching_launches{0};
}

namespace gpushim::driver {
namespace {

constexpr std::uint8_t kForGood = 1;
constexpr std::uint8_t kForNow = 2;

}  // namespace

constinit std::atomic<bool> any_kernel_treated{false};

void Registry::add(const void* handle, Known known) {
  known.serial = serial_++;
  if (known.treatment.serialised) any_wait_removed = true;
  if (!known.unit->loader.library) known.context = known.unit->loader.context;
  const auto fresh = std::make_shared<const Known>(std::move(known));
  const std::lock_guard lock(mutex);
  const auto earlier = std::exchange(handles_[handle], fresh);
  const bool same = earlier && earlier->unit == fresh->unit && earlier->kernel == fresh->kernel &&
                    earlier->treatment.refusal == fresh->treatment.refusal &&
                    earlier->roaming == fresh->roaming;
  if (!same && (fresh->needs_watching() || (earlier && earlier->needs_watching())))
    shortcuts.forget_all();
  if (earlier && earlier->unit == fresh->unit) return;
  if (earlier) {
    // It ended out of the shim's sight.
    std::erase(units_[earlier->unit.get()].handles, handle);
    if (earlier->unit->handle == handle) remove_locked(*earlier->unit);
  }
  Owned& owned = units_[fresh->unit.get()];
  owned.unit = fresh->unit;
  owned.handles.push_back(handle);
}

std::shared_ptr<const Known> Registry::find(const void* handle) {
  const std::lock_guard lock(mutex);
  const auto found = handles_.find(handle);
  return found != handles_.end() ? found->second : nullptr;
}

void Registry::remove(const Unit& unit) {
  const std::lock_guard lock(mutex);
  remove_locked(unit);
}

void Registry::remove_locked(const Unit& unit) {
  const auto owned = units_.extract(&unit);
  if (!owned) return;
  for (const void* handle : owned.mapped().handles) handles_.erase(handle);
  shortcuts.forget_all();
}

void Registry::remove_context(CUcontext context, std::uint64_t before) {
  if (context == nullptr) return;
  const std::lock_guard lock(mutex);
  for (auto& [unit, owned] : units_) {
    std::erase_if(owned.handles, [&](const void* handle) {
      const Known& known = *handles_.at(handle);
      return known.context == context && known.serial < before && handles_.erase(handle) > 0;
    });
  }
  std::erase_if(units_, [](const auto& entry) { return entry.second.handles.empty(); });
  shortcuts.forget_all();
}

std::vector<std::shared_ptr<Unit>> Registry::units() {
  const std::lock_guard lock(mutex);
  std::vector<std::shared_ptr<Unit>> all;
  all.reserve(units_.size());
  for (const auto& [address, owned] : units_) all.push_back(owned.unit);
  return all;
}

void Registry::forked() noexcept try {
  for (const auto& unit : units()) {
    if (const std::unique_lock lock(unit->mutex, std::try_to_lock); lock) continue;
    abandoned_.push_back(unit);
    remove(*unit);
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the child has no memory left.
}

Registry& registry() { return shared_state<Registry>(); }

void watch_launches() {
  shortcuts.forget_all();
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

}  // namespace gpushim::driver
