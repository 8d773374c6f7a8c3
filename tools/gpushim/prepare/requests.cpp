#include "prepare/requests.hpp"

#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "common/traces.hpp"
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

bool is_trace(const std::string& path) {
  if (std::filesystem::is_directory(path) || path.ends_with(".jsonl")) return true;
  const auto file = map_file(path);
  return file && file->bytes.text().starts_with('{');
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

}  // namespace

Result<Requests> requests_of(const std::vector<std::string>& paths, const std::vector<int>& gpus,
                             const std::vector<Version>& drivers) {
  Requests requests;
  for (const std::string& path : paths) {
    if (!is_trace(path)) {
      if (const auto file = map_file(path); !file) return file.error();
      if (gpus.empty() || drivers.empty())
        return make_error("{} is not a trace, so --gpu and --driver must name the machine", path);
      for (const plan::Target target : every_pair(gpus, drivers)) {
        Request& request = requests.by_file[path][target];
        request.every_kernel = true;
        request.siblings |= trace::read_settings().repair == plan::Mode::kAll;
      }
      continue;
    }
    const auto traces = traces_at(path);
    if (!traces) return traces.error();
    if (traces->empty()) return make_error("{} holds no traces", path);
    for (const auto& trace : *traces) {
      const auto read =
          read_trace(trace, [&](const json& event) { add_event(requests, event, gpus, drivers); });
      if (!read) return read.error();
    }
  }
  return requests;
}

}  // namespace gpushim::command
