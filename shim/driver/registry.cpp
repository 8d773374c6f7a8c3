#include "driver/registry.hpp"

#include "base/shared_state.hpp"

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
  auto fresh = std::make_shared<const Known>(std::move(known));
  const std::lock_guard lock(mutex);
  auto& slot = handles_[handle];
  if (!slot || slot->unit != fresh->unit) {
    Owned& owned = units_[fresh->unit.get()];
    owned.unit = fresh->unit;
    owned.handles.push_back(handle);
  }
  slot.swap(fresh);
}

std::shared_ptr<const Known> Registry::find(const void* handle) {
  const std::lock_guard lock(mutex);
  const auto found = handles_.find(handle);
  return found != handles_.end() ? found->second : nullptr;
}

void Registry::remove(const Unit& unit) {
  const std::lock_guard lock(mutex);
  const auto owned = units_.extract(&unit);
  if (!owned) return;
  for (const void* handle : owned.mapped().handles) {
    const auto found = handles_.find(handle);
    if (found != handles_.end() && found->second->unit.get() == &unit) handles_.erase(found);
  }
}

std::vector<std::shared_ptr<Unit>> Registry::units() {
  const std::lock_guard lock(mutex);
  std::vector<std::shared_ptr<Unit>> all;
  all.reserve(units_.size());
  for (const auto& [address, owned] : units_) all.push_back(owned.unit);
  return all;
}

Registry& registry() { return shared_state<Registry>(); }

void watch_launches() { gpushim_watching_launches |= kForGood; }

void watch_launches_for_now(bool on) {
  if (on) {
    gpushim_watching_launches |= kForNow;
  } else {
    gpushim_watching_launches &= kForGood;
  }
}

}  // namespace gpushim::driver
