#include "selftest/summary.hpp"

#include "base/release.hpp"
#include "base/variable.hpp"
#include "cases/recipe.hpp"
#include "checks/families.hpp"
#include "common/output.hpp"
#include "common/terminal.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

using checks::Finding;

constexpr std::size_t kFailuresOnScreen = 3, kFailuresInReport = 20;
constexpr std::string_view kTimesMeanNothing = "This GPU is simulated, so the times mean nothing.";

struct CheckCounts {
  std::size_t passed = 0, failed = 0, skipped = 0;

  void add(const Finding& one) {
    ++(one.is_failure() ? failed : one.verdict == Finding::Verdict::kSkipped ? skipped : passed);
  }
  Colour colour() const {
    return failed > 0 ? Colour::kRed : passed > 0 ? Colour::kGreen : Colour::kYellow;
  }
  std::string words() const {
    std::vector<std::string> parts;
    if (failed > 0) parts.push_back(fmt::format("{} FAILED", failed));
    if (passed > 0) parts.push_back(fmt::format("{} passed", passed));
    if (skipped > 0) parts.push_back(fmt::format("{} skipped", skipped));
    return parts.empty() ? "nothing to check" : join(parts, ", ");
  }
};

CheckCounts counts_of(const SelftestSummary& summary, std::string_view family = {}) {
  CheckCounts counts;
  for (const Finding& one : summary.findings) {
    if (family.empty() || one.family == family) counts.add(one);
  }
  return counts;
}

// Those of the section that have findings.
std::vector<checks::Family> rows_of(const SelftestSummary& summary,
                                    const checks::Section& section) {
  std::vector<checks::Family> rows;
  std::ranges::copy_if(section.families, std::back_inserter(rows), [&](const checks::Family& row) {
    return row.name != checks::kSpeed &&
           std::ranges::count(summary.findings, row.name, &Finding::family) > 0;
  });
  return rows;
}

struct TimingRow {
  std::string name;
  std::optional<double> repaired, native;

  // Both times and their ratio.
  std::array<std::string, 3> cells() const {
    const auto time = [](std::optional<double> ms) {
      return ms ? fmt::format("{:.3f}", *ms) : "-";
    };
    const bool has_ratio = repaired && native > 0.0;
    return {time(repaired), time(native),
            has_ratio ? fmt::format("{:.2f}", *repaired / *native) : "-"};
  }
};

std::vector<TimingRow> timings_of(const SelftestSummary& summary) {
  std::vector<TimingRow> rows;
  for (const Finding& one : summary.findings) {
    if (one.family != checks::kSpeed || one.verdict != Finding::Verdict::kPassed) continue;
    auto row = std::ranges::find(rows, one.name, &TimingRow::name);
    if (row == rows.end()) row = rows.insert(row, {one.name});
    (one.is_native ? row->native : row->repaired) = one.milliseconds;
  }
  return rows;
}

std::vector<std::string> failure_lines(const SelftestSummary& summary, std::size_t most) {
  std::vector<std::string> lines;
  std::map<std::string, std::size_t> counts;
  for (const Finding& one : summary.findings) {
    if (!one.is_failure() || counts[one.family]++ >= most) continue;
    const std::string family = one.name.find(one.family) == one.name.npos ? one.family + ": " : "";
    lines.push_back(fmt::format("{}{}: {}", family, one.name, one.detail));
  }
  for (const auto& [family, count] : counts) {
    if (count > most) lines.push_back(fmt::format("{}: and {} more", family, count - most));
  }
  return lines;
}

// One for each reason.
std::vector<std::string> skip_lines(const SelftestSummary& summary) {
  std::map<std::string, std::vector<std::string>> families;
  for (const Finding& one : summary.findings) {
    if (one.verdict == Finding::Verdict::kSkipped) families[one.detail].push_back(one.family);
  }
  std::vector<std::string> lines;
  for (auto& [reason, names] : families) {
    const std::size_t count = names.size();
    names.erase(std::ranges::unique(names).begin(), names.end());
    lines.push_back(
        fmt::format("{} of {}: {}", counted(count, "check"), join(names, ", "), reason));
  }
  return lines;
}

std::vector<std::string> note_lines(const SelftestSummary& summary) {
  std::vector<std::string> lines;
  for (const Finding& one : summary.findings) {
    if (one.verdict == Finding::Verdict::kPassed && !one.detail.empty())
      lines.push_back(fmt::format("{}: {}", one.name, one.detail));
  }
  return lines;
}

std::string names_in_words(const std::set<std::string>& names) {
  return join({names.begin(), names.end()}, ", ");
}

std::vector<std::string> verdict_lines(const SelftestSummary& summary) {
  const CheckCounts all = counts_of(summary);
  std::vector<std::string> lines = {fmt::format("{} passed, {} failed, {} skipped, in {}.",
                                                all.passed, all.failed, all.skipped,
                                                counted(summary.seconds, "second"))};
  if (!summary.stopped.empty()) lines.push_back("The rest could not be run: " + summary.stopped);
  if (all.passed + all.failed == 0) lines.emplace_back("Nothing was checked.");
  if (summary.machine.is_simulated())
    lines.emplace_back("This GPU is simulated, so that says nothing of a real one.");
  if (!summary.forgotten.empty())
    lines.push_back(fmt::format("No longer refused: {}.", names_in_words(summary.forgotten)));
  if (!summary.refused.empty()) {
    lines.push_back(fmt::format(
        "On this GPU and driver, gpushim now refuses: {}. A program that needs such a repair gets "
        "an "
        "error, not a wrong result. That ends when a later selftest passes, or if you delete {}",
        names_in_words(summary.refused), summary.record));
  }
  return lines;
}

void print_paragraphs(std::string_view title, const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  fmt::print("\n{}\n", painted(title, Colour::kBold));
  for (const std::string& line : lines) print_labelled("  -", Colour::kPlain, line, 4);
}

// In a block of code nothing can become markup. The user's name is mostly in that of their home.
void print_code_block(std::string_view title, const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  const std::string home = variable("HOME");
  fmt::print("\n#### {}\n\n````text\n", title);
  for (const std::string& line : lines)
    print_line(home.size() > 1 ? cases::replaced(line, home, "~") : line);
  std::puts("````");
}

}  // namespace

bool SelftestSummary::has_passed() const {
  const CheckCounts all = counts_of(*this);
  return all.passed > 0 && all.failed == 0 && stopped.empty();
}

std::string machine_in_words(const SelftestSummary& summary) {
  const checks::Machine& machine = summary.machine;
  return fmt::format("{} (sm_{}), {}", machine.gpu.name, machine.gpu.sm,
                     plan::driver_words(machine.driver));
}

void print_selftest_table(const SelftestSummary& summary) {
  for (const checks::Section& section : checks::sections()) {
    const auto rows = rows_of(summary, section);
    if (!rows.empty()) fmt::print("\n{}\n", painted(section.title, Colour::kBold));
    for (const checks::Family& row : rows) {
      const CheckCounts counts = counts_of(summary, row.name);
      fmt::print("  {:20}{:34}{}\n", row.name, row.meaning,
                 painted(counts.words(), counts.colour()));
    }
  }
  if (const auto timings = timings_of(summary); !timings.empty()) {
    const std::string title = fmt::format("{:38}{:>12}{:>12}{:>10}", "Speed, in milliseconds",
                                          "repaired", "native", "ratio");
    fmt::print("\n{}\n", painted(title, Colour::kBold));
    for (const TimingRow& row : timings) {
      const auto [repaired, native, ratio] = row.cells();
      fmt::print("  {:36}{:>12}{:>12}{:>10}\n", row.name, repaired, native, ratio);
    }
    if (summary.machine.is_simulated()) print_wrapped(kTimesMeanNothing, 2);
  }
  print_paragraphs("Skipped", skip_lines(summary));
  print_paragraphs("Failed", failure_lines(summary, kFailuresOnScreen));
  std::puts("");
  for (const std::string& line : verdict_lines(summary)) print_wrapped(line);
  if (counts_of(summary).failed > 0)
    print_wrapped(
        "Please tell gpushim's authors. This writes a report to paste: `gpushim selftest "
        "--markdown`");
}

void print_selftest_markdown(const SelftestSummary& summary) {
  const auto known = [](std::string_view text) { return text.empty() ? "unknown" : text; };
  fmt::print("### gpushim selftest: {}\n", summary.has_passed() ? "passed" : "FAILED");
  print_code_block("Machine", {machine_in_words(summary),
                               fmt::format("Driver's build: {}", known(summary.driver_build)),
                               fmt::format("cuBLAS: {}", known(file_name(summary.machine.cublas))),
                               fmt::format("gpushim {}", release())});
  print_code_block("Result", verdict_lines(summary));
  for (const checks::Section& section : checks::sections()) {
    const auto rows = rows_of(summary, section);
    if (!rows.empty())
      fmt::print("\n#### {}\n\n| Family | Checks | Result |\n|---|---|---|\n", section.title);
    for (const checks::Family& row : rows)
      fmt::print("| `{}` | {} | {} |\n", row.name, row.meaning,
                 counts_of(summary, row.name).words());
  }
  if (const auto timings = timings_of(summary); !timings.empty()) {
    std::puts("\n#### Speed\n\n| Work | Repaired, ms | Native, ms | Ratio |\n|---|--:|--:|--:|");
    for (const TimingRow& row : timings) {
      const auto [repaired, native, ratio] = row.cells();
      fmt::print("| {} | {} | {} | {} |\n", row.name, repaired, native, ratio);
    }
    if (summary.machine.is_simulated()) fmt::print("\n{}\n", kTimesMeanNothing);
  }
  print_code_block("Failed", failure_lines(summary, kFailuresInReport));
  print_code_block("Skipped", skip_lines(summary));
  print_code_block("Observed", note_lines(summary));
}

void print_selftest_json(const SelftestSummary& summary) {
  const checks::Machine& machine = summary.machine;
  const CheckCounts all = counts_of(summary);
  Json findings = Json::array();
  for (const Finding& one : summary.findings) {
    const bool is_skipped = one.verdict == Finding::Verdict::kSkipped;
    Json& object = findings.emplace_back(Json{{"family", one.family},
                                              {"name", one.name},
                                              {"result", one.is_failure() ? "failed"
                                                         : is_skipped     ? "skipped"
                                                                          : "passed"},
                                              {"detail", one.detail}});
    if (one.family == checks::kSpeed && one.verdict == Finding::Verdict::kPassed)
      object[one.is_native ? "native_ms" : "repaired_ms"] = one.milliseconds;
  }
  print_json({{"gpu", machine.gpu.name},
              {"sm", machine.gpu.sm},
              {"driver", machine.driver.text()},
              {"simulated", machine.is_simulated()},
              {"cublas", machine.cublas},
              {"passed", all.passed},
              {"failed", all.failed},
              {"skipped", all.skipped},
              {"stopped", summary.stopped},
              {"refused", summary.refused},
              {"record", summary.record},
              {"checks", findings}});
}

}  // namespace gpushim::command
