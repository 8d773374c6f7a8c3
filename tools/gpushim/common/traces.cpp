#include "common/traces.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "base/text.hpp"

namespace gpushim::command {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kNewestSchema = 1;
constexpr std::size_t kLongestLine = 16 << 20;
constexpr int kDeepestNesting = 32;
constexpr std::ptrdiff_t kMostBrackets = 100000;
constexpr std::size_t kMostLinesBeforeAnEvent = 10000;

bool is_within(const json& value, int depth) {
  const auto fits = [&](const json& part) { return is_within(part, depth - 1); };
  return !value.is_structured() || (depth > 0 && std::all_of(value.begin(), value.end(), fits));
}

// Null past a limit. The parser's callback could limit the depth, but takes quadratic time.
json parse_line(std::string_view line) {
  if (std::ranges::count(line, '{') + std::ranges::count(line, '[') > kMostBrackets) return {};
  json event = json::parse(line, nullptr, false);
  if (!is_within(event, kDeepestNesting)) return {};
  return event;
}

// A trace may hold millions of these, and no command reads them.
bool is_call(std::string_view line) {
  return line.starts_with(R"({"schema":1,"event":"call",)") && trim(line).ends_with('}');
}

json process_of(const fs::path& path) {
  std::ifstream file(path);
  std::string line(1 << 16, '\0');
  file.getline(line.data(), static_cast<std::streamsize>(line.size()));
  const json event = parse_line(Bytes(line).string_at(0));
  return event.is_object() ? event : json::object();
}

}  // namespace

Result<Paths> traces_at(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return Paths{path};
  if (access(path.c_str(), R_OK | X_OK) != 0) return system_error(path.string());
  Paths found;
  std::error_code ignored;
  // Such as lost+found, or another user's folder beside the traces.
  constexpr auto kOptions = fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(path, kOptions, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".jsonl" && entry->is_regular_file(ignored))
      found.push_back(entry->path());
  }
  if (error) return make_error("{}: {}", path.string(), error.message());
  std::ranges::sort(found);
  return found;
}

Paths traces_of_run(const fs::path& folder, const std::string& run) {
  auto all = fs::is_directory(folder) ? traces_at(folder) : Paths();
  if (!all) return {};
  std::erase_if(*all, [&](const fs::path& path) { return process_of(path)["run"] != run; });
  return *all;
}

Result<Paths> latest_traces(const fs::path& folder) {
  if (!fs::exists(folder)) return Paths();
  auto all = traces_at(folder);
  if (!all) return all;
  std::erase_if(*all, [](const fs::path& path) { return process_of(path)["event"] != "process"; });
  if (all->empty()) return all;
  json newest = process_of(
      std::ranges::max(*all, {}, [](const fs::path& path) { return fs::last_write_time(path); }));
  std::erase_if(*all, [&](const fs::path& path) {
    json other = process_of(path);
    if (other["run"] != newest["run"] || other["host"] != newest["host"]) return true;
    const bool family = other["pid"] == newest["parent"] || other["parent"] == newest["pid"];
    return newest["run"].is_null() && !family && other["time"] != newest["time"];
  });
  return all;
}

Result<std::size_t> read_trace(const fs::path& path,
                               const std::function<void(const json&)>& visit) {
  std::error_code error;
  if (!fs::is_regular_file(path, error))
    return make_error("{}: {}", path.string(), error ? error.message() : "not a regular file");
  std::ifstream file(path);
  if (!file) return system_error(path.string());
  const auto buffer = std::make_unique_for_overwrite<char[]>(kLongestLine);
  std::size_t events = 0;
  std::size_t broken = 0;
  while (file.peek() != EOF) {
    file.getline(buffer.get(), kLongestLine);
    const std::string_view line(buffer.get());
    if (file.fail()) {
      file.clear();
      file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    }
    if (trim(line).empty() || is_call(line)) continue;
    try {
      const json event = parse_line(line);
      if (const int schema = event.at("schema"); schema > kNewestSchema) {
        return make_error("{} has schema {}, which needs a newer gpushim", path.string(), schema);
      }
      visit(event);
      ++events;
    } catch (const json::exception&) {
      if (++broken == kMostLinesBeforeAnEvent && events == 0) break;
    }
  }
  if (events == 0 && broken > 0) return make_error("{} is not a gpushim trace", path.string());
  return broken;
}

}  // namespace gpushim::command
