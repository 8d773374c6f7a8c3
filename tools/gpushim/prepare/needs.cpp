#include "prepare/needs.hpp"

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
void add_event(Needs& needs, const json& event, std::vector<int> gpus,
               std::vector<Version> drivers) {
  const std::string method = event.value("method", "");
  if (method.empty() || !event.contains("module")) return;
  const std::string file = event.at("module").at("file");
  if (event.at("module").value("in_memory", false)) {
    needs.made_in_memory.insert(file);
    return;
  }
  const auto driver = plan::parse_driver(event.at("driver").at("version").get<std::string>());
  if (drivers.empty() && driver) drivers = {*driver};
  if (gpus.empty()) gpus = {event.at("device").at("sm").get<int>()};
  const std::string kernel = event.contains("kernel") ? event.at("kernel").at("name") : "";
  for (const plan::Target target : every_pair(gpus, drivers)) {
    Need& need = needs.by_file[file][target];
    if (!kernel.empty()) need.kernels.insert(kernel);
    if (method == plan::method::kCompile) need.compiled.insert(kernel);
    need.too_old |= event.value("cause", "") == plan::cause::kPtxTooOld;
    need.siblings |= method == plan::method::kSibling;
    need.linked |= event.value("api", "").starts_with("cuLink");
  }
}

}  // namespace

Result<Needs> needs_of(const std::vector<std::string>& paths, const std::vector<int>& gpus,
                       const std::vector<Version>& drivers) {
  Needs needs;
  for (const std::string& path : paths) {
    if (!is_trace(path)) {
      if (const auto file = map_file(path); !file) return file.error();
      if (gpus.empty() || drivers.empty())
        return Error{cat(path, " is not a trace, so --gpu and --driver must name the machine")};
      for (const plan::Target target : every_pair(gpus, drivers)) {
        Need& need = needs.by_file[path][target];
        need.every_kernel = true;
        need.siblings |= trace::read_settings().repair == plan::Mode::kAll;
      }
      continue;
    }
    const auto traces = traces_at(path);
    if (!traces) return traces.error();
    if (traces->empty()) return Error{cat(path, " holds no traces")};
    for (const auto& trace : *traces) {
      const auto read =
          read_trace(trace, [&](const json& event) { add_event(needs, event, gpus, drivers); });
      if (!read) return read.error();
    }
  }
  return needs;
}

}  // namespace gpushim::command
