#include "prepare/requests.hpp"

#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/paths.hpp"
#include "common/targets.hpp"
#include "common/traces.hpp"
#include "inspect/components.hpp"
#include "inspect/machines.hpp"
#include "inspect/selection.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

using nlohmann::json;

std::vector<plan::Target> every_pair(const std::vector<int>& gpus,
                                     const std::vector<Version>& drivers) {
  std::vector<plan::Target> targets;
  for (const int sm : gpus) {
    for (const Version driver : drivers) targets.push_back({sm, driver});
  }
  return targets;
}

template <typename T>
Result<std::vector<T>> each_named(const std::vector<std::string>& texts,
                                  Result<T> (*named)(const std::string&)) {
  std::vector<T> values;
  for (const std::string& text : texts) {
    const auto value = named(text);
    if (!value) return value.error();
    values.push_back(*value);
  }
  return values;
}

// A refusal is cached like a repair, and saves as much.
void add_event(Requests& requests, const json& event, std::vector<int> gpus,
               std::vector<Version> drivers) {
  const std::string method = event.value("method", "");
  if (method.empty() || !event.contains("module")) return;
  const std::string file = event.at("module").at("file");
  if (event.at("module").value("in_memory", false)) {
    requests.made_in_memory.insert(file);
    return;
  }
  const auto driver = plan::parse_driver(event.at("driver").at("version").get<std::string>());
  if (drivers.empty() && driver) drivers = {*driver};
  if (gpus.empty()) gpus = {event.at("device").at("sm").get<int>()};
  const std::string kernel = event.contains("kernel") ? event.at("kernel").at("name") : "";
  for (const plan::Target target : every_pair(gpus, drivers)) {
    Request& request = requests.by_file[file][target];
    if (!kernel.empty()) request.kernels.insert(kernel);
    if (method == plan::method::kCompile) request.compiled.insert(kernel);
    request.too_old |= event.value("cause", "") == plan::cause::kPtxTooOld;
    request.siblings |= method == plan::method::kSibling;
    request.linked |= event.value("api", "").starts_with("cuLink");
  }
}

// False if `path` is no trace and holds none.
Result<bool> add_traces(Requests& requests, const std::string& path, const std::vector<int>& gpus,
                        const std::vector<Version>& drivers) {
  const auto file = map_file(path);
  const bool is_trace = path.ends_with(".jsonl") || (file && file->bytes.text().starts_with('{'));
  if (!is_trace && !is_folder(path)) return false;
  const auto traces = traces_at(path);
  if (!traces) return traces.error();
  // A package may have data of its own in that format.
  bool has_events = false;
  for (const auto& trace : *traces) {
    const auto read = read_trace(trace, [&](const json& event) {
      has_events = true;
      add_event(requests, event, gpus, drivers);
    });
    if (!read && (is_trace || has_events)) return read.error();
  }
  return is_trace || has_events;
}

void add_file(Requests& requests, const std::string& path, const plan::Machine& machine) {
  Request& request = requests.by_file[path][{machine.sm, machine.driver}];
  request.every_kernel = true;
  request.siblings |= trace::read_settings().repair == plan::Mode::kAll;
}

// The files for which `inspect` foresees a repair.
std::optional<Error> add_found(Requests& requests, const std::vector<std::string>& words,
                               const std::string& python,
                               const std::vector<inspection::NamedMachine>& machines) {
  const trace::Settings settings = trace::read_settings();
  // Without an nvdisasm, the attempt says how to get one.
  auto selection = inspection::survey_named(
      words, python, {machines, settings.repair, 0, true, settings.skips, true});
  if (!selection) return selection.error();
  const inspection::Survey survey = inspection::assess(std::move(selection->survey)).survey;
  for (const inspection::Unreadable& problem : survey.problems) {
    if (problem.named) return Error{problem.text()};
    requests.problems.push_back(problem.text());
  }
  if (survey.files.empty() && !selection->environment)
    return make_error("{} holds no traces and no device code", words.front());
  for (const inspection::File& file : survey.files) {
    // Not the members of an archive, nor code that a program keeps as data.
    if (!is_regular_file(file.path) || file.modules == file.embedded_modules) continue;
    for (std::size_t i = 0; i < machines.size(); ++i) {
      const inspection::Judgement& judgement = file.judgements[i];
      if (judgement.repaired > 0 && judgement.verdict != inspection::Verdict::kUnused)
        add_file(requests, file.path, machines[i].machine);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Requests> requests_of(const std::vector<std::string>& words, const std::string& python,
                             const std::vector<std::string>& gpu_names,
                             const std::vector<std::string>& driver_names) {
  const auto gpus = each_named(gpu_names, gpu_named);
  if (!gpus) return gpus.error();
  const auto drivers = each_named(driver_names, driver_named);
  if (!drivers) return drivers.error();
  Requests requests;
  std::vector<std::string> files;
  std::vector<std::string> to_search;
  for (const std::string& word : words) {
    const auto traced = add_traces(requests, word, *gpus, *drivers);
    if (!traced) return traced.error();
    if (!*traced) (is_regular_file(word) ? files : to_search).push_back(word);
  }
  const bool searches = words.empty() || !to_search.empty();
  if (files.empty() && !searches) return requests;

  auto machines = inspection::machines_for(gpu_names, driver_names, trace::read_settings());
  if (!machines) return machines.error();
  // The cache's entries are for one GPU and driver, so neither can be assumed.
  std::erase_if(*machines, [](const inspection::NamedMachine& one) {
    return one.driver_assumed || one.machine.sm == inspection::kGpuOfEachFile;
  });
  const auto error = searches ? add_found(requests, to_search, python, *machines) : std::nullopt;
  if (error) return *error;
  if (machines->empty())
    return Error{"no GPU was found, so --gpu and --driver must name the machine"};
  for (const std::string& file : files) {
    for (const inspection::NamedMachine& named : *machines) add_file(requests, file, named.machine);
  }
  return requests;
}

}  // namespace gpushim::command
