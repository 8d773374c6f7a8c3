#include "prepare/prepare.hpp"

#include <deque>

#include "base/paths.hpp"
#include "cache.hpp"
#include "common/output.hpp"
#include "common/status.hpp"
#include "plan/origin.hpp"
#include "prepare/job_queue.hpp"

namespace gpushim::command {
namespace {

// One file on one kind of machine.
struct Row {
  std::string file;
  plan::Target target;
  const Request* request;
  std::vector<Job> jobs;
  Prepared prepared;
};

struct Work {
  std::deque<DeviceCode> files;
  std::vector<Row> rows;
  std::vector<std::string> problems;
  bool is_unfinished = false;
};

// A program that loads these files finds the nvdisasm and the ptxas of the wheels beside them.
std::set<std::string> sites_of(const Requests& requests) {
  constexpr std::string_view kEnding = "-packages/";
  std::set<std::string> sites;
  for (const auto& [file, by_target] : requests.by_file) {
    const std::string path = absolute_path(file);
    if (const std::size_t at = path.rfind(kEnding); at != std::string::npos)
      sites.insert(path.substr(0, at + kEnding.size() - 1));
  }
  return sites;
}

// A file that the user named must be readable. One that a trace names may be on another machine.
Result<Work> work_for(const Requests& requests, const toolchain::Places& places) {
  Work work{.problems = requests.problems};
  for (const std::string& file : requests.made_in_memory) {
    work.problems.push_back(
        fmt::format("{} made a module in memory, which cannot be prepared: a trace holds no code. "
                    "Run it once, or prepare the module's own file.",
                    file));
  }
  for (const auto& [file, by_target] : requests.by_file) {
    auto code = read_device_code(file);
    if (code && code->modules.empty() && code->objects.empty())
      code = make_error("{} has no device code. Name the library that has the kernels", file);
    if (code && plan::is_nvidia_library(file))
      code = make_error("{} is one of NVIDIA's libraries, which gpushim does not rewrite", file);
    if (!code) {
      if (by_target.begin()->second.every_kernel) return code.error();
      work.problems.push_back(
          fmt::format("a trace names a file that cannot be prepared: {}", code.error().message));
      continue;
    }
    const DeviceCode& kept = work.files.emplace_back(*std::move(code));
    for (const auto& [target, request] : by_target)
      work.rows.push_back({file, target, &request, jobs_for(file, kept, target, request, places)});
  }
  return work;
}

void carry_out_all(Work& work, const toolchain::Places& places, unsigned threads) {
  std::vector<const Job*> jobs;
  for (const Row& row : work.rows) {
    for (const Job& job : row.jobs) jobs.push_back(&job);
  }
  JobResults results = run_jobs(jobs, places, threads);
  for (auto next = results.prepared.begin(); Row& row : work.rows) {
    for (std::size_t i = 0; i < row.jobs.size(); ++i, ++next) {
      if (*next) row.prepared.add(*std::move(*next));
    }
  }
  work.is_unfinished = results.size_needed.has_value();
  if (!work.is_unfinished) return;
  work.problems.push_back(
      fmt::format("stopped with {} left, because the cache's {} are full. {}",
                  counted(std::ranges::count_if(results.prepared, std::logical_not()), "module"),
                  size_words(places.cache_size), larger_cache_advice(*results.size_needed)));
}

void add_problems(Work& work, const cache::Cache& cache) {
  std::size_t lost = 0;
  for (Row& row : work.rows) {
    Prepared& prepared = row.prepared;
    lost += std::ranges::count_if(prepared.keys, [&](const auto& key) { return !cache.has(key); });
    // nvcc adds a module of machine code alone to every program, so one such is no problem.
    if (prepared.modules_without_repair == row.jobs.size())
      prepared.errors.insert(
          fmt::format("it has no code that runs there, and none that can be repaired{}{}",
                      prepared.not_repaired.empty() ? "" : ". ", prepared.not_repaired));
    const std::size_t missing = row.request->kernels.size() - prepared.names.size();
    const bool searched_all = prepared.modules_without_need == 0 && prepared.errors.empty();
    if (missing > 0 && searched_all && !work.is_unfinished) {
      prepared.errors.insert(fmt::format("it lacks {} that the trace names. Was it rebuilt?",
                                         counted(missing, "kernel")));
    }
    for (const std::string& error : prepared.errors)
      work.problems.push_back(fmt::format("{} on sm_{}: {}", row.file, row.target.sm, error));
  }
  if (lost > 0 && !work.is_unfinished) {
    work.problems.push_back(fmt::format(
        "the cache did not keep {} of the entries. Raise GPUSHIM_CACHE_SIZE, or free the disk.",
        lost));
  }
}

Json json_of(const Row& row) {
  Json refused = Json::array();
  for (const ptx::Outcome& kernel : row.prepared.refused)
    refused.push_back(command::json_of(kernel));
  return {{"path", row.file},
          {"sm", row.target.sm},
          {"driver", row.target.driver.text()},
          {"kernels", row.prepared.kernels},
          {"already_cached", row.prepared.already_cached},
          {"modules_without_need", row.prepared.modules_without_need},
          {"modules_without_repair", row.prepared.modules_without_repair},
          {"refused", refused}};
}

void print_words(const Row& row) {
  constexpr std::size_t kMostListed = 10;
  const Prepared& prepared = row.prepared;
  std::string line = fmt::format("{} on sm_{}, CUDA {}: {} prepared", row.file, row.target.sm,
                                 row.target.driver.text(), counted(prepared.kernels, "kernel"));
  if (prepared.already_cached > 0)
    line += fmt::format(" ({} cached before)", prepared.already_cached);
  if (!prepared.refused.empty()) line += fmt::format(", {} refused", prepared.refused.size());
  print_line(line);
  if (prepared.modules_without_need > 0) {
    print_line(fmt::format("  nothing to cache for {}: the driver needs at most a new header",
                           counted(prepared.modules_without_need, "module")));
  }
  if (prepared.modules_without_repair > 0)
    print_line(fmt::format("  no code that can be repaired in {}",
                           counted(prepared.modules_without_repair, "module")));
  const std::size_t listed = std::min(prepared.refused.size(), kMostListed);
  for (std::size_t i = 0; i < listed; ++i)
    print_line("  refused " + refusal_words(prepared.refused[i]));
  if (listed < prepared.refused.size()) print_line("  --json lists the others");
}

void print_result(const Work& work, const toolchain::Places& places, std::uint64_t bytes,
                  bool as_json) {
  if (as_json) {
    Json files = Json::array();
    for (const Row& row : work.rows) files.push_back(json_of(row));
    print_json(
        {{"cache", places.cache}, {"bytes", bytes}, {"files", files}, {"problems", work.problems}});
    return;
  }
  for (const Row& row : work.rows) print_words(row);
  if (work.rows.empty() && work.problems.empty())
    print_line("Nothing there needs its kernels repaired.");
  print_line(fmt::format("{} holds {}", places.cache, size_words(bytes)));
  std::fflush(stdout);
  for (const std::string& problem : work.problems) print_line("gpushim: " + problem, stderr);
}

}  // namespace

int prepare(const PrepareOptions& options) {
  const auto requests = requests_of(options.paths, options.python, options.gpus, options.drivers);
  if (!requests) return give_up(requests.error());
  toolchain::Places places = places_with(options.cache);
  std::ranges::copy(sites_of(*requests), std::back_inserter(places.libraries));
  auto work = work_for(*requests, places);
  if (!work) return give_up(work.error());

  const cache::Cache cache(places.cache, places.cache_size);
  if (!cache.is_on()) return give_up({"the cache is off. Name a folder with --cache"});
  if (const auto store = cache::Store::own_in(places.cache); !store)
    return give_up({"cannot write to the cache: " + store.error().message});
  carry_out_all(*work, places, options.jobs);
  add_problems(*work, cache);
  print_result(*work, places, cache.usage().bytes, options.json);
  const bool refusals =
      std::ranges::any_of(work->rows, [](const Row& row) { return !row.prepared.refused.empty(); });
  return work->problems.empty() && !refusals ? kFine : kFailed;
}

}  // namespace gpushim::command
