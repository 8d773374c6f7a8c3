#include "report/report.hpp"

#include "common/output.hpp"
#include "common/status.hpp"
#include "report/report_text.hpp"
#include "trace/settings.hpp"

namespace gpushim::command {
namespace {

void print_text(const Findings& findings) {
  if (findings.traces.empty()) {
    print_wrapped(
        "There is no trace. gpushim writes one only when a CUDA call fails. To record a "
        "run: `gpushim run -- python infer.py`");
    return;
  }
  print_wrapped("Program: " + listed(findings.setting.programs));
  for (const std::string& machine : findings.setting.machines) print_wrapped("GPU: " + machine);
  std::puts("");
  for (const auto& [text, indent, colour] : findings_in_words(findings)) {
    if (text.empty() || colour != Colour::kPlain) {
      std::puts(painted(text, colour).c_str());
    } else {
      print_wrapped(text, indent);
    }
  }
  const auto& first = findings.traces.front();
  print_line(findings.traces.size() == 1 ? "Trace: " + first.string()
                                         : fmt::format("Traces: {} in {}", findings.traces.size(),
                                                       first.parent_path().string()));
  if (findings.root_cause() != nullptr)
    print_line("Add --markdown for text to paste into a bug report.");
}

Json json_of(const Problem& one) {
  return {{"cause", one.cause},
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
          {"seen_again_at", one.seen_again_at},
          {"last_launches", one.last_launches},
          {"traces", one.traces.size()},
          {"hosts", one.hosts}};
}

Json json_of(const Findings& findings) {
  Json problems = Json::array();
  for (const Problem& one : findings.problems) problems.push_back(json_of(one));
  Json refusals = Json::array();
  for (const Refusal& one : findings.refusals)
    refusals.push_back({{"kernel", one.kernel}, {"reason", one.reason}});
  const Problem* root = findings.root_cause();
  return {{"traces", std::vector<std::string>(findings.traces.begin(), findings.traces.end())},
          {"unreadable", findings.unreadable},
          {"programs", findings.setting.programs},
          {"hosts", findings.setting.hosts},
          {"failed", findings.unrepaired()},
          {"repaired", findings.repaired()},
          {"expected", findings.expected()},
          {"dropped", findings.dropped},
          {"broken_lines", findings.broken_lines},
          {"root_cause", root != nullptr ? json_of(*root) : Json()},
          {"problems", problems},
          {"refusals", refusals},
          {"changes", findings.changes},
          {"provoked", findings.provoked}};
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
  if (options.json) {
    print_json(json_of(*findings));
  } else if (options.markdown && !findings->traces.empty()) {
    std::fputs(findings_in_markdown(*findings).c_str(), stdout);
  } else {
    print_text(*findings);
  }
  return findings->unrepaired() > 0 || !findings->refusals.empty() ? kFailed : kFine;
}

}  // namespace gpushim::command
