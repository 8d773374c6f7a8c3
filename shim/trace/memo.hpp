#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

namespace gpushim::trace {

// Values that are worked out once and kept for good. It takes no lock, so fork cannot harm it.
template <typename T>
class Memo {
 public:
  // Null if there is no room for another key.
  template <typename Make>
  const T* get(const void* owner, int number, Make make) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    constexpr std::size_t kMostProbes = 32;
    const std::size_t start =
        (reinterpret_cast<std::uintptr_t>(owner) + number) * kGoldenRatio >> (64 - kBits);
    for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
      auto& slot = slots_[(start + probe) % slots_.size()];
      const Entry* entry = slot.load(std::memory_order_acquire);
      if (entry == nullptr) {
        auto fresh = std::make_unique<const Entry>(Entry{owner, number, make()});
        if (slot.compare_exchange_strong(entry, fresh.get())) entry = fresh.release();
      }
      if (entry->owner == owner && entry->number == number) return &entry->value;
    }
    return nullptr;
  }

 private:
  static constexpr int kBits = 11;

  struct Entry {
    const void* owner;
    int number;
    T value;
  };

  std::array<std::atomic<const Entry*>, 1 << kBits> slots_{};
};

}  // namespace gpushim::trace
