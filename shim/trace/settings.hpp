#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/ladder.hpp"
#include "trace/console.hpp"

namespace gpushim::trace {

inline constexpr std::uint64_t kDefaultCacheSize = std::uint64_t{2} << 30;

// docs/settings.md describes the variables.
struct Settings {
  plan::Mode repair = plan::Mode::kSafe;
  std::string trace;  // an absolute folder, "stderr" or "off"
  bool all_calls = false;
  Level log = Level::kNormal;
  std::string cache;  // an absolute folder, or "off"
  std::uint64_t cache_size = kDefaultCacheSize;
  std::vector<std::string> libraries;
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

}  // namespace gpushim::trace
