#include "selftest/workers.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "cache/failed_checks.hpp"
#include "checks/cuda.hpp"
#include "common/child.hpp"
#include "common/environment.hpp"
#include "common/progress.hpp"
#include "common/status.hpp"
#include "common/wsl.hpp"
#include "real/objects.hpp"

namespace gpushim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Version, major, minor)
namespace real {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, ordinal, sm, name)
}
namespace checks {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, gpu, driver, cublas, libraries)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, family, name, verdict, detail, milliseconds, is_native)
}  // namespace checks

namespace command {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, check, is_thorough)

namespace {

using checks::Finding;
using nlohmann::json;

constexpr unsigned kSecondsForAnAttempt = 120;

// The driver and the shim print too, so a worker's own lines start with this. Each has a Finding,
// or one of the words below.
constexpr char kWorkerMark = '\x1e';
constexpr const char* kReady = "ready";
constexpr const char* kCheckDone = "done";

std::string line_of(const json& value) {
  return value.dump(-1, ' ', true, json::error_handler_t::replace);
}

void tell_parent(const json& message) {
  alarm(kSecondsForAnAttempt);
  write_all(STDOUT_FILENO, fmt::format("\n{}{}\n", kWorkerMark, line_of(message)));
}

// The user's settings must not change what is checked, nor the checks leave anything behind.
void clean_environment() {
  std::vector<std::string> names = {"CUDA_FORCE_PTX_JIT",   "CUDA_FORCE_JIT",
                                    "CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT",
                                    "CUDA_MODULE_LOADING",  "CUBLAS_BATCH_INVARIANCE_FLAGS"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("GPUSHIM_") && name != "GPUSHIM_LIBRARIES" && name != "GPUSHIM_DEPS")
      names.push_back(name);
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  std::string preloads = variable("LD_PRELOAD");
  std::ranges::replace(preloads, ' ', ':');
  std::vector<std::string> others;
  for (const std::string_view path : split(preloads, ':')) {
    if (!file_name(path).starts_with("libgpushim")) others.emplace_back(path);
  }
  // Modules that never come again would push the user's own out of the driver's cache.
  set_variables({{"LD_PRELOAD", join(others, ":")},
                 {"CUDA_CACHE_DISABLE", "1"},
                 {"GPUSHIM_CACHE", "off"},
                 {"GPUSHIM_TRACE", "off"},
                 {cache::kSelftestVariable, "1"}});
}

void become_worker(const json& orders, const checks::Process& process) {
  clean_environment();
  set_variables(process.variables);
  if (process.has_shim) {
    const auto preload = preload_variables();
    if (!preload) return void(write_all(STDERR_FILENO, preload.error().message));
    set_variables(*preload);
  }
  become({real::program_path(), "selftest", kWorkerOption, line_of(orders)});
}

// Gives each line that the worker prints to `read`, and returns its status.
Result<int> run_worker(const json& orders, const checks::Process& process,
                       const std::function<void(std::string_view)>& read) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("cannot make a pipe");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> from(fdopen(ends[0], "r"), std::fclose);
  std::fflush(nullptr);
  const pid_t worker = fork();
  if (worker == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    become_worker(orders, process);
    _exit(kFailed);
  }
  close(ends[1]);
  if (worker < 0) return system_error("cannot start a process");
  char* line = nullptr;
  for (std::size_t room = 0; getline(&line, &room, from.get()) > 0;) read(trim(line));
  std::free(line);
  int status = 0;
  waitpid(worker, &status, 0);
  return status;
}

std::string how_it_ended(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("the process ended with {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGALRM)
    return fmt::format("it did not end in {} seconds", kSecondsForAnAttempt);
  return fmt::format("the process was ended by a signal: {}", strsignal(WTERMSIG(status)));
}

bool was_stopped_from_outside(int status) {
  constexpr int kSignals[] = {SIGKILL, SIGTERM, SIGINT, SIGHUP};
  return WIFSIGNALED(status) && std::ranges::count(kSignals, WTERMSIG(status)) > 0;
}

// What one worker has said.
struct WorkerState {
  bool is_ready = false;
  std::optional<Finding> started;
  std::string printed;  // by others, since its last line

  std::string with_printed(const std::string& words) const {
    return printed.empty() ? words : fmt::format("{} ({})", words, trim(printed));
  }
};

}  // namespace

std::optional<Error> run_in_workers(const checks::Checks& all, const std::vector<Order>& orders,
                                    const checks::Machine& machine,
                                    std::vector<CheckResult>& results) {
  constexpr std::size_t kMostPrinted = 400;
  Progress progress(orders.size());
  auto next = orders.begin();
  const auto advance = [&] {
    ++next;
    progress.advance(1);
  };
  while (next != orders.end()) {
    const auto first = next;
    const checks::Process& process = all[first->check].process;
    const auto end = std::find_if(first, orders.end(), [&](const Order& order) {
      return all[order.check].process != process;
    });
    WorkerState worker;
    const auto read = [&](std::string_view line) {
      if (!line.starts_with(kWorkerMark)) {
        if (!line.empty() && worker.printed.size() < kMostPrinted) (worker.printed += line) += ' ';
        return;
      }
      const json message = json::parse(line.substr(1));
      worker.is_ready = true;
      worker.started.reset();
      if (message == kCheckDone) advance();
      if (message.is_object()) {
        Finding finding = message.get<Finding>();
        if (finding.is_failure()) finding.detail = worker.with_printed(finding.detail);
        if (finding.verdict == Finding::Verdict::kStarted) {
          worker.started = finding;
        } else {
          results.push_back({all[next->check].name, finding});
        }
      }
      worker.printed.clear();
    };
    const auto status =
        run_worker({{"machine", machine}, {"orders", std::vector(first, end)}}, process, read);
    if (!status) return status.error();
    if (next == end || (*status == 0 && next != first && !worker.started)) continue;
    const std::string reason = worker.with_printed(how_it_ended(*status));
    if (!worker.is_ready || was_stopped_from_outside(*status)) return Error{reason};
    const checks::Check& check = all[next->check];
    Finding finding = worker.started.value_or(Finding{std::string(check.family), check.name});
    finding.verdict = Finding::Verdict::kFailed;
    finding.detail = reason;
    results.push_back({check.name, finding});
    advance();
  }
  return std::nullopt;
}

bool worker_starts_cublas(const std::string& path) {
  const auto status = run_worker({{"cublas", path}}, {}, [](std::string_view) {});
  return status && *status == 0;
}

int obey(const std::string& text) {
  const json given = json::parse(text);
  alarm(kSecondsForAnAttempt);
  for (const std::string& part : unlisted_wsl_libraries()) dlopen(part.c_str(), RTLD_NOW);
  if (given.contains("cublas")) return checks::cublas_starts(given["cublas"]) ? kFine : kFailed;

  const auto machine = given.at("machine").get<checks::Machine>();
  const checks::Checks all = checks::all_checks();
  checks::start_gpu();
  tell_parent(kReady);
  for (const Order order : given.at("orders").get<std::vector<Order>>()) {
    const checks::Check& check = all.at(order.check);
    const checks::Trial trial{machine, order.is_thorough, tell_parent};
    try {
      try {
        check.run(trial);
      } catch (const std::exception&) {
        trial.attempt(check.family, check.name, [](Finding&) { throw; });
      }
    } catch (const checks::ContextLost&) {
      tell_parent(kCheckDone);
      _exit(kFine);
    }
    tell_parent(kCheckDone);
  }
  return kFine;
}

}  // namespace command
}  // namespace gpushim
