#include "trace/metrics.hpp"

#include <fcntl.h>

#include <array>
#include <cstdio>
#include <map>

#include "base/files.hpp"
#include "base/own_stack.hpp"
#include "base/per_process.hpp"
#include "base/text.hpp"
#include "base/turn.hpp"
#include "trace/guard.hpp"
#include "trace/output.hpp"
#include "trace/settings.hpp"
#include "trace/writer/clock.hpp"

namespace gpushim::trace {
namespace {

constexpr PacedCount::Pace kPace{16, 1};
constexpr PacedCount::Pace kPaceWhileFailing{1, 60};
constexpr std::size_t kLargestFile = 1 << 20;
constexpr int kMetricsFlags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

struct Family {
  std::string_view name;
  std::string_view help;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"gpushim_failures_total", "CUDA calls that failed, whether or not they were then repaired."},
    {"gpushim_refusals_total", "Repairs and kernels that gpushim refused."},
    {"gpushim_repairs_total", "Repairs that gpushim made."},
});

// A series is a name with its labels, as the file has it.
using Totals = std::map<std::string, std::uint64_t>;
using Counts = std::map<std::string, PacedCount>;

struct Metrics {
  Lock lock;
  Counts counts;
  bool finished = false;
  bool failing = false;
};

constinit PerProcess<Metrics> metrics;

Totals totals_in(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | kMetricsFlags));
  const std::string text = file.content(kLargestFile).value_or("");
  Totals totals;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t space = line.rfind(' ');
    const auto number = parse_number<std::uint64_t>(line.substr(space + 1));
    if (number && line.substr(0, space).ends_with("\"}"))
      totals[std::string(line.substr(0, space))] = *number;
  }
  return totals;
}

std::string text_of(const Totals& totals) {
  std::string text;
  for (const auto& [name, help] : kFamilies) {
    text += fmt::format("# HELP {} {}\n# TYPE {} counter\n", name, help, name);
    for (const auto& [series, total] : totals) {
      if (series.starts_with(fmt::format("{}{{", name)))
        text += fmt::format("{} {}\n", series, total);
    }
  }
  return text;
}

// The collector runs as another user, and reads only names that end in .prom.
std::optional<Error> add_to_file(const Counts& counts) {
  constexpr mode_t kForAll = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
  const std::string& folder = settings().metrics;
  if (access(folder.c_str(), F_OK) != 0 && make_private_folders(folder))
    chmod(folder.c_str(), kForAll | S_IXUSR | S_IXGRP | S_IXOTH);
  const std::string stem = fmt::format("{}/gpushim-{}", folder, geteuid());
  const std::string path = stem + ".prom";
  const std::string draft = stem + ".new";
  Descriptor lock(
      open((stem + ".lock").c_str(), O_RDWR | O_CREAT | kMetricsFlags, S_IRUSR | S_IWUSR));
  if (!lock) return system_error(folder);
  const Turn turn(std::move(lock), 0, std::chrono::seconds(2));
  if (turn.timed_out()) return make_error("{}.lock is held by another process", stem);

  Totals totals = totals_in(path);
  for (const auto& [series, count] : counts) totals[series] += count.unsaved();
  const std::string text = text_of(totals);
  unlink(draft.c_str());  // a killed writer's
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | kMetricsFlags, kForAll));
  if (!file) return system_error(draft);
  fchmod(*file, kForAll);
  if (write_quietly(*file, text) && std::rename(draft.c_str(), path.c_str()) == 0)
    return std::nullopt;
  return system_error(path);
}

void save(Metrics& state) {
  const auto error = add_to_file(state.counts);
  state.failing = error.has_value();
  for (auto& [series, count] : state.counts) error ? count.put_off() : count.mark_saved();
  if (error) say("metrics", {fmt::format("cannot write the metrics: {}.", error->message)});
}

// Labels are gpushim's own words, so they need no escaping.
void tally(std::string_view event, const std::string& labels) {
  Metrics& state = metrics.get();
  const Guard guard(state.lock);
  if (!guard) return;
  PacedCount& count =
      state.counts[fmt::format(R"(gpushim_{}s_total{{{},uid="{}"}})", event, labels, geteuid())];
  count.add(1);
  if (state.finished || count.is_due(state.failing ? kPaceWhileFailing : kPace)) save(state);
}

}  // namespace

void tally_failure(plan::Cause cause, bool expected) {
  if (settings().metrics.empty()) return;
  tally("failure", fmt::format(R"(cause="{}",expected="{}")", cause, expected));
}

void tally_action(std::string_view event, plan::Method method, plan::Cause cause) {
  if (settings().metrics.empty()) return;
  tally(event, fmt::format(R"(cause="{}",method="{}")", cause, method));
}

void finish_metrics() {
  Metrics* state = metrics.peek();
  if (state == nullptr) return;
  const Guard guard(state->lock);
  if (!guard) return;
  state->finished = true;
  for (const auto& [series, count] : state->counts) {
    if (count.unsaved() > 0) return with_stack_room([&] { save(*state); });
  }
}

}  // namespace gpushim::trace
