#include "findings.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace gpushim::command {
namespace {

using nlohmann::json;

std::string text_at(const json& event, const char* pointer) {
  return event.value(json::json_pointer(pointer), "");
}

// Gathers one trace, within which events refer to each other by id.
class Gatherer {
 public:
  explicit Gatherer(Findings& findings) : findings_(findings) {}

  void add(const json& event) {
    const std::string kind = event.at("event");
    if (kind == "process") findings_.programs.insert(text_at(event, "/program"));
    if (kind == "failure") add_failure(event);
    if (kind == "repair") add_repair(event);
    if (kind == "refusal")
      findings_.refusals.insert({text_at(event, "/kernel/demangled"), text_at(event, "/reason")});
    if (kind != "summary") return;
    for (const json& row : event.value("omitted", json::array())) {
      (row.value("expected", false) ? findings_.expected : findings_.omitted) +=
          row.value("count", std::uint64_t{0});
    }
  }

 private:
  struct Seen {
    std::size_t problem;
    bool repaired = false;
  };

  void add_failure(const json& event) {
    const auto id = event.value("id", std::uint64_t{0});
    if (event.contains("device")) {
      findings_.machines.insert(cat(text_at(event, "/device/name"), " (sm_",
                                    event["device"].value("sm", 0), "), driver for CUDA ",
                                    text_at(event, "/driver/version")));
    }
    if (event.value("expected", false)) {
      ++findings_.expected;
      return;
    }
    const auto first =
        failures_.find(event.value(json::json_pointer("/first/id"), std::uint64_t{0}));
    if (first != failures_.end()) {
      findings_.problems[first->second.problem].seen_again_at.insert(text_at(event, "/api"));
      return;
    }
    Problem fresh{text_at(event, "/cause"),
                  text_at(event, "/message"),
                  text_at(event, "/advice"),
                  text_at(event, "/api"),
                  text_at(event, "/status/name"),
                  text_at(event, "/time"),
                  text_at(event, "/kernel/demangled"),
                  text_at(event, "/module/file")};
    if (fresh.message.empty()) fresh.message = cat(fresh.api, " failed with ", fresh.status, '.');
    auto& problems = findings_.problems;
    const auto index = static_cast<std::size_t>(
        std::ranges::find(problems, fresh.message, &Problem::message) - problems.begin());
    if (index == problems.size()) problems.push_back(fresh);
    problems[index].time = std::min(problems[index].time, fresh.time);
    ++problems[index].count;
    failures_[id] = {index};
  }

  void add_repair(const json& event) {
    const auto failure = failures_.find(event.value("failure", std::uint64_t{0}));
    if (failure == failures_.end()) {
      findings_.changes.insert(cat(text_at(event, "/method"), ": ", text_at(event, "/detail")));
      return;
    }
    Problem& problem = findings_.problems[failure->second.problem];
    problem.methods.insert(text_at(event, "/method"));
    if (!std::exchange(failure->second.repaired, true)) ++problem.repaired;
  }

  Findings& findings_;
  std::map<std::uint64_t, Seen> failures_;
};

}  // namespace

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

Result<Findings> gather(const Paths& traces) {
  Findings findings{traces};
  for (const auto& path : traces) {
    Gatherer gatherer(findings);
    const auto broken = read_trace(path, [&](const json& event) { gatherer.add(event); });
    if (!broken) return broken.error();
    findings.broken_lines += *broken;
  }
  std::ranges::stable_sort(findings.problems, {}, &Problem::time);
  return findings;
}

}  // namespace gpushim::command
