#pragma once

#include <atomic>
#include <span>

// A store to a mapped file that someone has cut short, as log rotation does, raises SIGBUS.
namespace gpushim::trace {

// Installs a handler, which passes on every signal but those below. False if that cannot be done
// without changing what the program has asked for.
bool catch_lost_pages();

// While one lives, such a store to `window` by this thread turns the window into plain memory.
class StoresToWindow {
 public:
  explicit StoresToWindow(std::span<char> window);
  ~StoresToWindow();
  StoresToWindow(const StoresToWindow&) = delete;
  StoresToWindow& operator=(const StoresToWindow&) = delete;

  bool were_lost() const;
  // For the handler. False if `address` is not in the window.
  bool absorb(const void* address);

 private:
  std::span<char> window_;
  std::atomic<bool> lost_ = false;
};

}  // namespace gpushim::trace
