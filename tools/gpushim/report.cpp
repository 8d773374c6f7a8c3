#include "report.hpp"

#include <nlohmann/json.hpp>

#include "findings.hpp"
#include "status.hpp"
#include "trace/settings.hpp"

namespace gpushim::command {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kWidth = 80;
constexpr std::size_t kMostListed = 20;

void print(std::size_t indent, std::string_view paragraph) {
  const std::string text = printable(paragraph);
  std::string line;
  for (const std::string_view word : split(text, ' ')) {
    if (!line.empty() && indent + line.size() + word.size() >= kWidth) {
      std::printf("%*s%s\n", static_cast<int>(indent), "", line.c_str());
      line.clear();
    }
    line += cat(line.empty() ? "" : " ", word);
  }
  if (!line.empty()) std::printf("%*s%s\n", static_cast<int>(indent), "", line.c_str());
}

std::string listed(const std::set<std::string>& words) {
  return join({words.begin(), words.end()}, ", ");
}

std::string times(std::uint64_t count) { return count == 1 ? "once" : cat(count, " times"); }

void print_problem(const Problem& problem, bool repaired) {
  print(2, problem.message);
  print(4, cat("Cause: ", problem.cause, ". ", problem.api, " returned ", problem.status, ' ',
               times(repaired ? problem.repaired : problem.count - problem.repaired), '.'));
  if (!problem.kernel.empty()) print(4, "Kernel: " + problem.kernel);
  if (!problem.seen_again_at.empty())
    print(4, cat("The same error came up again at ", listed(problem.seen_again_at), '.'));
  print(4, repaired ? cat("Repaired by ", listed(problem.methods),
                          ". To need no repair: ", problem.advice)
                    : problem.advice);
}

void print_problems(const Findings& findings, const char* heading, bool repaired) {
  for (const Problem& problem : findings.problems) {
    if ((repaired ? problem.repaired : problem.count - problem.repaired) == 0) continue;
    std::printf("\n%s", std::exchange(heading, ""));
    print_problem(problem, repaired);
  }
}

void print_text(const Findings& findings) {
  if (findings.traces.empty()) {
    print(0, "There is no trace. gpushim writes one only when a CUDA call fails.");
    return;
  }
  print(0, "Program: " + listed(findings.programs));
  for (const std::string& machine : findings.machines) print(0, "GPU: " + machine);
  print_problems(findings, "Failed\n", false);
  if (!findings.refusals.empty()) std::printf("\nRefused\n");
  for (std::size_t shown = 0; const Refusal& refusal : findings.refusals) {
    if (++shown > kMostListed) break;
    print(2, refusal.kernel.empty() ? refusal.reason : cat(refusal.kernel, ": ", refusal.reason));
  }
  if (findings.refusals.size() > kMostListed) print(2, "--json lists the rest.");
  print_problems(findings, "Repaired\n", true);
  if (!findings.changes.empty()) std::printf("\nChanged\n");
  for (const std::string& change : findings.changes) print(2, change);
  std::printf("\n");
  print(0, cat(findings.unrepaired(), " failed, ", findings.refusals.size(), " refused, ",
               findings.repaired(), " repaired, ", findings.expected, " provoked on purpose."));
  if (findings.broken_lines > 0)
    print(0, cat("Lines that were cut off or damaged: ", findings.broken_lines, '.'));
  const auto& first = findings.traces.front();
  const std::string where = findings.traces.size() == 1 ? "Trace: " + first.string()
                                                        : cat("Traces: ", findings.traces.size(),
                                                              " in ", first.parent_path().string());
  std::printf("%s\n", printable(where).c_str());
}

void print_json(const Findings& findings) {
  Json problems = Json::array();
  for (const Problem& one : findings.problems) {
    problems.push_back({{"cause", one.cause},
                        {"message", one.message},
                        {"advice", one.advice},
                        {"api", one.api},
                        {"status", one.status},
                        {"time", one.time},
                        {"kernel", one.kernel},
                        {"file", one.file},
                        {"count", one.count},
                        {"repaired", one.repaired},
                        {"methods", one.methods},
                        {"seen_again_at", one.seen_again_at}});
  }
  Json refusals = Json::array();
  for (const Refusal& one : findings.refusals)
    refusals.push_back({{"kernel", one.kernel}, {"reason", one.reason}});
  const Json all = {
      {"traces", std::vector<std::string>(findings.traces.begin(), findings.traces.end())},
      {"programs", findings.programs},
      {"failed", findings.unrepaired()},
      {"repaired", findings.repaired()},
      {"expected", findings.expected},
      {"broken_lines", findings.broken_lines},
      {"problems", problems},
      {"refusals", refusals},
      {"changes", findings.changes}};
  std::printf("%s\n", all.dump(2, ' ', true, Json::error_handler_t::replace).c_str());
}

Result<Paths> traces_for(const ReportOptions& options) {
  if (!options.path.empty()) return traces_at(options.path);
  const std::string folder = trace::read_settings().trace;
  if (!folder.starts_with('/'))
    return Error{"GPUSHIM_TRACE names no folder: give the trace's path"};
  return latest_traces(folder);
}

}  // namespace

int report(const ReportOptions& options) {
  const auto traces = traces_for(options);
  const auto findings = traces ? gather(*traces) : traces.error();
  if (!findings) return give_up(findings.error());
  options.json ? print_json(*findings) : print_text(*findings);
  return findings->unrepaired() > 0 || !findings->refusals.empty() ? kFailed : kFine;
}

}  // namespace gpushim::command
