#include "report/findings.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/text.hpp"
#include "plan/names.hpp"

namespace gpushim::command {
namespace {

using nlohmann::json;
using ProblemIndex = std::unordered_map<std::string, std::size_t>;  // by message

// When one rank fails, the others fail in these ways, and their clocks may be ahead.
constexpr std::array kOftenConsequences = {plan::cause::kUnknown, plan::cause::kInvalidArgument,
                                           plan::cause::kNotInitialized,
                                           plan::cause::kShuttingDown};
constexpr std::size_t kMostProblems = 10000;

std::string text_at(const json& event, const char* pointer) {
  return event.value(json::json_pointer(pointer), "");
}

std::uint64_t number_at(const json& event, const char* pointer) {
  return event.value(json::json_pointer(pointer), std::uint64_t{0});
}

std::string call_words(const json& event) {
  return fmt::format("{}: {}", text_at(event, "/api"), text_at(event, "/status/name"));
}

void add_if_any(std::set<std::string>& words, std::string word) {
  if (!word.empty()) words.insert(std::move(word));
}

void add_process(RunFacts& setting, const json& event) {
  add_if_any(setting.programs, text_at(event, "/program"));
  add_if_any(setting.hosts, text_at(event, "/host"));
  add_if_any(setting.homes, text_at(event, "/home"));
  setting.shims.insert(
      fmt::format("{}, GPUSHIM_REPAIR={}", text_at(event, "/gpushim"), text_at(event, "/repair")));
  for (const json& preload : event.value("preloads", json::array()))
    setting.preloads.insert(preload);
  const json ids = event.value("build_ids", json::object());
  for (const auto& [path, id] : ids.items()) setting.build_ids.emplace(path, id);
}

void add_subject(RunFacts& setting, const json& event) {
  if (event.contains("device")) {
    setting.machines.insert(
        fmt::format("{} (sm_{}), driver for CUDA {}", text_at(event, "/device/name"),
                    number_at(event, "/device/sm"), text_at(event, "/driver/version")));
  }
  add_if_any(setting.files, text_at(event, "/module/file"));
  for (const json& library : event.value("libraries", json::array()))
    add_if_any(setting.files, text_at(library, "/file"));
  if (const std::string id = text_at(event, "/module/build_id"); !id.empty())
    setting.build_ids.emplace(text_at(event, "/module/file"), id);
}

Problem problem_of(const json& event) {
  Problem problem{text_at(event, "/cause"),
                  text_at(event, "/message"),
                  text_at(event, "/advice"),
                  text_at(event, "/api"),
                  text_at(event, "/status/name"),
                  text_at(event, "/time"),
                  text_at(event, "/kernel/demangled"),
                  text_at(event, "/module/file")};
  if (problem.message.empty())
    problem.message = fmt::format("{} failed with {}.", problem.api, problem.status);
  for (const json& launch : event.value("last_launches", json::array())) {
    problem.last_launches.push_back(
        fmt::format("{}{}", launch.value("demangled", "an unknown kernel"),
                    launch.value("repaired", false) ? " (repaired)" : ""));
  }
  return problem;
}

// Gathers one file. Events refer to those of their own process by id, and a log of standard error
// has those of many processes.
class Gatherer {
 public:
  Gatherer(Findings& findings, ProblemIndex& index) : findings_(findings), index_(index) {}

  bool saw_nothing() const { return processes_.empty(); }

  void add(const json& event) {
    const std::string kind = event.at("event");
    if (kind == "call") return;
    process_ = &processes_[number_at(event, "/pid")];
    add_subject(findings_.setting, event);
    if (kind == "process") {
      add_process(findings_.setting, event);
      process_->host = text_at(event, "/host");
    }
    if (kind == "failure") add_failure(event);
    if (kind == "repair") add_repair(event);
    if (kind == "refusal")
      findings_.refusals.insert({text_at(event, "/kernel/demangled"), text_at(event, "/reason")});
    if (kind != "summary") return;
    for (const json& row : event.value("omitted", json::array())) {
      (row.value("expected", false) ? findings_.provoked[call_words(row)] : findings_.omitted) +=
          number_at(row, "/count");
    }
    for (const json& row : event.value("dropped", json::array()))
      (text_at(row, "/event") == "failure" ? findings_.omitted : findings_.dropped) +=
          number_at(row, "/count");
  }

 private:
  struct Seen {
    std::size_t problem;
    bool repaired = false;
  };

  struct Process {
    std::string host;
    std::map<std::uint64_t, Seen> failures;  // by id
  };

  void add_failure(const json& event) {
    auto& failures = process_->failures;
    const std::uint64_t id = number_at(event, "/id");
    if (event.value("expected", false)) {
      ++findings_.provoked[call_words(event)];
      return;
    }
    auto& problems = findings_.problems;
    if (const auto first = failures.find(number_at(event, "/first/id")); first != failures.end()) {
      problems[first->second.problem].seen_again_at.insert(text_at(event, "/api"));
      failures[id] = {first->second.problem, true};
      return;
    }
    const Problem fresh = problem_of(event);
    if (!index_.contains(fresh.message) && problems.size() == kMostProblems) {
      ++findings_.omitted;
      return;
    }
    const auto [place, is_new] = index_.try_emplace(fresh.message, problems.size());
    if (is_new) {
      problems.push_back(fresh);
      for (const std::string frame : event.value("backtrace", json::array()))
        add_if_any(findings_.setting.files, frame.substr(0, frame.rfind("+0x")));
    }
    Problem& problem = problems[place->second];
    problem.time = std::min(problem.time, fresh.time);
    ++problem.count;
    problem.traces.insert(findings_.traces.size());
    add_if_any(problem.hosts, process_->host);
    failures[id] = {place->second};
  }

  void add_repair(const json& event) {
    const std::string method = text_at(event, "/method");
    ++findings_.repairs[method];
    const auto failure = process_->failures.find(number_at(event, "/failure"));
    if (failure == process_->failures.end()) {
      findings_.changes.insert(fmt::format("{}: {}", method, text_at(event, "/detail")));
      return;
    }
    Problem& problem = findings_.problems[failure->second.problem];
    problem.methods.insert(method);
    if (!std::exchange(failure->second.repaired, true)) ++problem.repaired;
  }

  Findings& findings_;
  ProblemIndex& index_;
  std::map<std::uint64_t, Process> processes_;  // by pid
  Process* process_ = nullptr;                  // of the event in hand
};

}  // namespace

std::uint64_t Findings::expected() const {
  std::uint64_t total = 0;
  for (const auto& [call, count] : provoked) total += count;
  return total;
}

std::uint64_t Findings::repaired() const {
  std::uint64_t total = 0;
  for (const Problem& problem : problems) total += problem.repaired;
  return total;
}

std::uint64_t Findings::unrepaired() const {
  std::uint64_t total = omitted;
  for (const Problem& problem : problems) total += problem.count - problem.repaired;
  return total;
}

const Problem* Findings::root_cause() const {
  const Problem* first = nullptr;
  for (const Problem& problem : problems) {
    if (problem.count == problem.repaired) continue;
    if (std::ranges::count(kOftenConsequences, problem.cause) == 0) return &problem;
    if (first == nullptr) first = &problem;
  }
  return first;
}

Result<Findings> gather(const Paths& traces) {
  Findings findings;
  ProblemIndex index;
  for (const auto& path : traces) {
    Gatherer gatherer(findings, index);
    auto broken = read_trace(path, [&](const json& event) { gatherer.add(event); });
    if (broken && gatherer.saw_nothing()) broken = Error{path.string() + " is empty"};
    if (broken) {
      findings.broken_lines += *broken;
      findings.traces.push_back(path);
    } else {
      findings.unreadable.push_back(broken.error().message);
    }
  }
  if (findings.traces.empty() && !traces.empty()) return Error{findings.unreadable.front()};
  std::ranges::stable_sort(findings.problems, {}, &Problem::time);
  return findings;
}

}  // namespace gpushim::command
