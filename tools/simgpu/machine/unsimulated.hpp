#pragma once

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

// Every function of the API table exists in its library, so that programs link. Those that nothing
// else defines come from the rows that simgpu_unsimulated_rows writes. A file that includes the
// rows defines `int refuse(const char* name)` first, and is kept out of unity builds.
namespace simgpu {

// Prints "WHAT is not simulated", the first time that this library is asked to.
inline void say_not_simulated(std::string_view what) {
  static std::mutex lock;
  static auto& said = *new std::set<std::string>;
  const std::lock_guard guard(lock);
  const auto [text, is_new] = said.emplace(what);
  if (is_new) std::fprintf(stderr, "simgpu: %s is not simulated.\n", text->c_str());
}

// For a function with no status, whose caller would take any result for a success.
[[noreturn]] inline int abort_not_simulated(const char* name) {
  say_not_simulated(name);
  std::abort();
}

}  // namespace simgpu

// The name is made a string at once, since NVIDIA's headers rename functions by macro.
#define SIMGPU_WEAK_EXPORT(id, text, action)                    \
  [[gnu::weak, gnu::visibility("default")]] int id() asm(text); \
  int id() { return action(text); }
#define SIMGPU_STATUS_FUNCTION(name, since) SIMGPU_WEAK_EXPORT(unsimulated_##name, #name, refuse)
#define SIMGPU_OTHER_FUNCTION(name, since) \
  SIMGPU_WEAK_EXPORT(unsimulated_##name, #name, ::simgpu::abort_not_simulated)
