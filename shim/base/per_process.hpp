#pragma once

#include <unistd.h>

#include <atomic>

#include "base/fork.hpp"

namespace gpushim {

// A global that is made at its first use, made anew in a child process, and never destroyed. So a
// child inherits no held lock, and calls that are in flight at exit find it whole.
template <typename T>
class PerProcess {
 public:
  T& get() {
    const pid_t pid = process_id();
    Instance* current = instance_.load(std::memory_order_acquire);
    if (current != nullptr && current->pid == pid) return current->value;
    auto* fresh = new Instance{pid, current, {}};
    if (instance_.compare_exchange_strong(current, fresh)) return fresh->value;
    delete fresh;
    return current->value;
  }

  // Null if this process has not used it.
  T* peek() {
    Instance* current = instance_.load(std::memory_order_acquire);
    return current != nullptr && current->pid == process_id() ? &current->value : nullptr;
  }

 private:
  struct Instance {
    pid_t pid;
    Instance* inherited;  // keeps the parent's copy reachable, for leak checkers
    T value;
  };
  std::atomic<Instance*> instance_{nullptr};
};

}  // namespace gpushim
