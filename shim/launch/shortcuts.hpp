#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// What a watched launch last did with a kernel, so that the next need not ask the registry. Readers
// take no lock and write nothing. An entry may be lost at any time.
namespace gpushim::launch {

struct Shortcut {
  enum class Way : std::uint8_t {
    kUnknown,
    kLaunch,      // `kernel`, as it is
    kSerialised,  // the same, but never overlapping the kernel before
    kHost,        // `helper` is the HostFallback
    kByContext,   // look again, with the context that `helper`, cuStreamGetCtx, gives
  };

  Way way = Way::kUnknown;
  void* kernel = nullptr;
  const void* helper = nullptr;
};

class Shortcuts {
 public:
  // To be read before the registry is asked, so that a change made meanwhile voids the entry.
  std::uint64_t era() const { return forgotten_.load(std::memory_order_acquire) + 1; }
  void forget_all() { forgotten_.fetch_add(1, std::memory_order_release); }

  // Inlined, as passing the result through memory costs more than finding it.
  [[gnu::always_inline]] Shortcut find(const void* handle, const void* context = nullptr) const {
    const std::size_t place = place_of(handle, context);
    const std::uint64_t now = era();
    for (const Slot* slot : {&slots_[place], &slots_[place ^ 1]}) {
      const std::uint64_t writes = slot->writes.load(kAcquire);
      if (slot->handle.load(kAcquire) != handle || slot->context.load(kAcquire) != context ||
          slot->era.load(kAcquire) != now)
        continue;
      const Shortcut::Way way = slot->way.load(kAcquire);
      void* kernel = slot->kernel.load(kAcquire);
      const void* helper = slot->helper.load(kAcquire);
      if (writes % 2 == 0 && slot->writes.load(kRelaxed) == writes) return {way, kernel, helper};
    }
    return {};
  }

  void add(std::uint64_t era, const void* handle, const void* context, Shortcut shortcut) {
    std::size_t place = place_of(handle, context);
    if (slots_[place].era.load(kRelaxed) == era) place ^= 1;
    Slot& slot = slots_[place];
    std::uint64_t writes = slot.writes.load(kRelaxed) & ~std::uint64_t{1};
    if (!slot.writes.compare_exchange_strong(writes, writes + 1)) return;
    slot.era.store(era, kRelease);
    slot.handle.store(handle, kRelease);
    slot.context.store(context, kRelease);
    slot.way.store(shortcut.way, kRelease);
    slot.kernel.store(shortcut.kernel, kRelease);
    slot.helper.store(shortcut.helper, kRelease);
    slot.writes.store(writes + 2, kRelease);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr auto kAcquire = std::memory_order_acquire;
  static constexpr auto kRelease = std::memory_order_release;
  static constexpr int kBits = 13;

  struct alignas(64) Slot {
    std::atomic<std::uint64_t> writes;  // odd while one is under way
    std::atomic<std::uint64_t> era;
    std::atomic<const void*> handle;
    std::atomic<const void*> context;
    std::atomic<Shortcut::Way> way;
    std::atomic<void*> kernel;
    std::atomic<const void*> helper;
  };

  static std::size_t place_of(const void* handle, const void* context) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const auto key =
        reinterpret_cast<std::uintptr_t>(handle) + 3 * reinterpret_cast<std::uintptr_t>(context);
    return key * kGoldenRatio >> (64 - kBits);
  }

  std::atomic<std::uint64_t> forgotten_;
  std::array<Slot, std::size_t{1} << kBits> slots_;
};

inline constinit Shortcuts shortcuts;

}  // namespace gpushim::launch
