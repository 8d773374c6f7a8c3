#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "plan/plan.hpp"
#include "trace/console.hpp"

namespace gpushim::trace {

inline constexpr std::uint64_t kDefaultCacheSize = std::uint64_t{2} << 30;
inline constexpr std::chrono::seconds kLongestCompilation(600);

// docs/reference.md describes the variables.
struct Settings {
  plan::Mode repair = plan::Mode::kSafe;
  std::string trace;  // an absolute folder, "stderr" or "off"
  std::uint64_t trace_size = 0;
  bool all_calls = false;
  Level log = Level::kNormal;
  std::string cache;  // an absolute folder, or "off"
  std::uint64_t cache_size = kDefaultCacheSize;
  std::vector<std::string> libraries;
  std::chrono::seconds compile_patience = kLongestCompilation;
  std::vector<std::string> packs;
  std::vector<std::string> donors;
  std::vector<plan::Skip> skips;
  plan::Method force_gemm;  // empty unless every GEMM is to take this fallback
  bool fatal_launches = false;
  std::string metrics;  // an absolute folder, or empty
  std::optional<int> pretend_sm;
  std::optional<Version> pretend_driver;
  image::Allowed allowed;

  std::vector<std::string> warnings;  // one for each value that was not understood
};

Settings read_settings();

// This process's, read at its first use of CUDA, when the warnings are printed.
const Settings& settings();

// print_once(), unless the user asked for quiet.
void say(const std::string& key, const std::vector<std::string>& lines);

// The reason to give if GPUSHIM_SKIP turns this repair off. Whatever is not known is left empty.
inline std::optional<std::string> turned_off(plan::Method method, const std::string& kernel = {},
                                             std::string_view file = {}) {
  return plan::Skips{&settings().skips, std::string(file)}.forbid(method, kernel);
}

}  // namespace gpushim::trace
