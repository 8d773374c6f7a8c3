#include "trace/settings.hpp"

#include <fnmatch.h>
#include <sys/auxv.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/gpus.hpp"
#include "base/paths.hpp"
#include "plan/methods/table.hpp"
#include "plan/releases.hpp"

namespace gpushim::trace {
namespace {

std::string_view value_of(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? trim(value) : "";
}

// The first choice is the default.
template <typename T>
T choice(Settings& settings, const char* name,
         std::initializer_list<std::pair<const char*, T>> choices) {
  const std::string given = lower_case(value_of(name));
  std::vector<std::string> words;
  for (const auto& [word, value] : choices) {
    if (given.empty() || given == word) return value;
    words.emplace_back(word);
  }
  settings.warnings.push_back(fmt::format("{}={} is not one of {}. Using {}.", name, value_of(name),
                                          join(words, ", "), words.front()));
  return choices.begin()->second;
}

// Paths are made absolute, as the program may change its working folder later.
std::string folder(const char* name, const char* xdg, std::string_view under_home) {
  const std::string_view given = value_of(name);
  if (lower_case(given) == "off") return "off";
  if (!given.empty()) return absolute_path(given);
  if (value_of(xdg).starts_with('/')) return fmt::format("{}/gpushim", value_of(xdg));
  return value_of("HOME").empty() ? "" : fmt::format("{}/{}/gpushim", value_of("HOME"), under_home);
}

std::vector<std::string> paths(const char* name) {
  std::vector<std::string> found;
  for (const auto path : split(value_of(name), ':')) found.push_back(absolute_path(path));
  return found;
}

bool names_a_method(const std::string& pattern) {
  return std::ranges::any_of(plan::method_names(), [&](const std::string& method) {
    return fnmatch(pattern.c_str(), method.c_str(), 0) == 0;
  });
}

// Semicolons part the items, as kernels' names have colons and commas in them.
void read_skips(Settings& settings) {
  for (const std::string_view item : split(value_of("GPUSHIM_SKIP"), ';')) {
    const auto warn = [&](std::string_view fault) {
      settings.warnings.push_back(
          fmt::format("GPUSHIM_SKIP has '{}', which {}. Ignoring it.", item, fault));
    };
    const std::size_t equals = item.find('=');
    const std::string kind = lower_case(trim(item.substr(0, equals)));
    if (equals == item.npos || (kind != "method" && kind != "kernel" && kind != "library")) {
      warn("is not method=NAME, kernel=NAME or library=NAME");
      continue;
    }
    const std::string_view given = trim(item.substr(equals + 1));
    const std::string pattern = kind == "method" ? lower_case(given) : std::string(given);
    if (kind == "method" && !names_a_method(pattern)) {
      warn(fmt::format("names none of {}", join(plan::method_names(), ", ")));
    } else {
      settings.skips.push_back({kind, pattern});
    }
  }
}

void read_pretence(Settings& settings) {
  const std::string_view given = value_of("GPUSHIM_PRETEND");
  if (given.empty()) return;
  const auto words = split(given, ',');
  const auto gpu = words.empty() ? std::nullopt : parse_gpu(words[0]);
  const auto driver = words.size() == 2 ? plan::parse_driver(words[1]) : std::nullopt;
  if (!gpu || (words.size() > 1 && !driver)) {
    settings.warnings.push_back(fmt::format(
        "GPUSHIM_PRETEND={} is not a GPU and a driver such as sm_60,12.0. Ignoring it.", given));
    return;
  }
  settings.pretend_sm = gpu;
  settings.pretend_driver = driver;
}

// Bytes, or with K, M, G or T, which B or iB may follow.
std::uint64_t read_size(Settings& settings, const char* name, std::uint64_t usual) {
  const std::string given = lower_case(value_of(name));
  if (given.empty()) return usual;
  const std::size_t digits = std::min(given.find_first_not_of("0123456789"), given.size());
  const auto number = parse_number<std::uint64_t>(given.substr(0, digits));
  const std::string_view unit = trim(std::string_view(given).substr(digits));
  int shift = 0;
  for (const std::string_view prefix : {"", "k", "m", "g", "t"}) {
    const bool named =
        unit == prefix || unit == fmt::format("{}b", prefix) || unit == fmt::format("{}ib", prefix);
    if (named && number && *number <= UINT64_MAX >> shift) return *number << shift;
    shift += 10;
  }
  settings.warnings.push_back(fmt::format(
      "{}={} is not a size such as 500M or 4G. Using {}", name, value_of(name),
      usual >> 30 > 0 ? fmt::format("{}G.", usual >> 30) : fmt::format("{}M.", usual >> 20)));
  return usual;
}

void read_compile_patience(Settings& settings) {
  const std::string_view given = value_of("GPUSHIM_COMPILE_SECONDS");
  if (const int seconds = parse_number<int>(given).value_or(0); seconds > 0) {
    settings.compile_patience = std::chrono::seconds(seconds);
  } else if (!given.empty()) {
    settings.warnings.push_back(
        fmt::format("GPUSHIM_COMPILE_SECONDS={} is not a number of seconds. Using {}.", given,
                    kLongestCompilation.count()));
  }
}

bool driver_switch(const char* name, const char* older_name) {
  return (value_of(name).empty() ? value_of(older_name) : value_of(name)) == "1";
}

}  // namespace

Settings read_settings() {
  using plan::Mode;
  Settings read;
  read.repair = choice<Mode>(read, "GPUSHIM_REPAIR",
                             {{"safe", Mode::kSafe}, {"off", Mode::kOff}, {"all", Mode::kAll}});
  read.all_calls = choice<bool>(read, "GPUSHIM_CALLS", {{"failures", false}, {"all", true}});
  read.log = choice<Level>(
      read, "GPUSHIM_LOG",
      {{"normal", Level::kNormal}, {"quiet", Level::kQuiet}, {"debug", Level::kDebug}});
  read.trace = lower_case(value_of("GPUSHIM_TRACE")) == "stderr"
                   ? "stderr"
                   : folder("GPUSHIM_TRACE", "XDG_STATE_HOME", ".local/state");
  // Whoever runs a set-uid program reads its standard error, and must not learn its addresses.
  if (getauxval(AT_SECURE) != 0) read.trace = "off";
  read.cache = folder("GPUSHIM_CACHE", "XDG_CACHE_HOME", ".cache");
  if (read.cache.empty()) read.cache = "off";
  read.libraries = paths("GPUSHIM_LIBRARIES");
  read.packs = paths("GPUSHIM_PACKS");
  read.donors = paths("GPUSHIM_DONORS");
  read.force_gemm = choice<plan::Method>(read, "GPUSHIM_FORCE_GEMM",
                                         {{"off", {}},
                                          {"cublas-retry", plan::method::kCublasRetry},
                                          {"cublas-convert", plan::method::kCublasConvert},
                                          {"cublas-kernel", plan::method::kCublasKernel}});
  read.fatal_launches = choice<bool>(read, "GPUSHIM_FATAL", {{"off", false}, {"launch", true}});
  if (const auto metrics = value_of("GPUSHIM_METRICS");
      !metrics.empty() && lower_case(metrics) != "off")
    read.metrics = absolute_path(metrics);
  read_skips(read);
  read.cache_size = read_size(read, "GPUSHIM_CACHE_SIZE", kDefaultCacheSize);
  read.trace_size = read_size(read, "GPUSHIM_TRACE_SIZE", read.all_calls ? 1 << 30 : 64 << 20);
  read_compile_patience(read);
  read_pretence(read);
  read.allowed = {.cubin = !driver_switch("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"),
                  .ptx = !driver_switch("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT")};
  return read;
}

const Settings& settings() {
  static constinit std::atomic<const Settings*> current{nullptr};
  if (const Settings* known = current.load(std::memory_order_acquire)) return *known;
  auto fresh = std::make_unique<const Settings>(read_settings());
  const Settings* earlier = nullptr;
  if (!current.compare_exchange_strong(earlier, fresh.get())) return *earlier;
  const Settings& result = *fresh.release();
  for (const std::string& warning : result.warnings) say(warning, {warning});
  return result;
}

void say(const std::string& key, const std::vector<std::string>& lines) {
  if (settings().log != Level::kQuiet) print_once(key, lines);
}

}  // namespace gpushim::trace
