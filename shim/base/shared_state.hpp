#pragma once

#include <pthread.h>

#include <atomic>

namespace gpushim {

// A global that is made at its first use and never destroyed, and that a child of fork inherits
// whole: its `mutex` is held across the fork. If it has a `forked()`, the child calls that first.
template <typename T>
T& shared_state() {
  static constinit std::atomic<T*> instance{nullptr};
  T* current = instance.load(std::memory_order_acquire);
  if (current != nullptr) return *current;
  auto* fresh = new T;
  if (!instance.compare_exchange_strong(current, fresh)) {
    delete fresh;
    return *current;
  }
  const auto in_child = [] {
    T& state = *instance.load();
    state.mutex.unlock();
    if constexpr (requires { state.forked(); }) state.forked();
  };
  pthread_atfork([] { instance.load()->mutex.lock(); }, [] { instance.load()->mutex.unlock(); },
                 in_child);
  return *fresh;
}

}  // namespace gpushim
