#include "run.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "base/files.hpp"
#include "findings.hpp"
#include "real/objects.hpp"
#include "status.hpp"
#include "trace/settings.hpp"

namespace gpushim::command {
namespace {

namespace fs = std::filesystem;

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr int kKilledBy = 128;

void prepend(const char* name, const std::string& value) {
  const char* rest = std::getenv(name);
  setenv(name, (rest != nullptr && *rest != 0 ? cat(value, ':', rest) : value).c_str(), 1);
}

// They come before those that the variable has, in the order given.
std::optional<Error> add_paths(const char* name, const std::vector<std::string>& paths) {
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    if (access(path->c_str(), R_OK) != 0) return system_error(*path);
    const std::string whole = fs::absolute(*path);
    if (whole.find(':') != std::string::npos)
      return Error{cat(name, " cannot hold a path with a colon: ", whole)};
    prepend(name, whole);
  }
  return std::nullopt;
}

std::optional<Error> preload_shim() {
  const fs::path library = fs::path(real::program_path()).replace_filename("libgpushim.so");
  if (access(library.c_str(), R_OK) != 0) return system_error(library.string());
  if (library.string().find(':') != std::string::npos) {
    return Error{cat("the loader cannot preload from a path with a colon: ", library.string())};
  }
  // LD_PRELOAD is split at spaces too, and LD_LIBRARY_PATH is not.
  const bool spaces = library.string().find(' ') != std::string::npos;
  if (spaces) prepend("LD_LIBRARY_PATH", library.parent_path());
  prepend("LD_PRELOAD", spaces ? library.filename() : library);
  return std::nullopt;
}

// Signals from a terminal reach the whole process group; those sent to this process are passed on.
int wait_for(pid_t child, const sigset_t& awaited) {
  for (int status = 0;;) {
    if (waitpid(child, &status, WNOHANG) == child) {
      return WIFEXITED(status) ? WEXITSTATUS(status) : kKilledBy + WTERMSIG(status);
    }
    siginfo_t signal{};
    if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD &&
        signal.si_code != SI_KERNEL) {
      kill(child, signal.si_signo);
    }
  }
}

int execute(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&awaited, signal);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], nullptr, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error == 0) return wait_for(child, awaited);
  errno = error;
  give_up(system_error("cannot run " + command[0]));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

std::string summary(const std::string& folder, const std::string& run_name) {
  const auto findings = gather(traces_of_run(folder, run_name));
  if (!findings) return findings.error().message;
  if (findings->problems.empty() && findings->refusals.empty() && findings->changes.empty()) {
    return "no CUDA failure was recorded.";
  }
  return cat(findings->unrepaired(), " failed, ", findings->refusals.size(), " refused, ",
             findings->repaired(), " repaired. `gpushim report` explains.");
}

}  // namespace

int run(const RunOptions& options) {
  for (const auto& [name, value] : options.variables) {
    if (!value.empty()) setenv(name.c_str(), value.c_str(), 1);
  }
  for (const auto& [name, paths] :
       {std::pair{"GPUSHIM_PACKS", options.packs}, {"GPUSHIM_DONORS", options.donors}}) {
    if (const auto error = add_paths(name, paths)) return give_up(*error);
  }
  const trace::Settings settings = trace::read_settings();
  // The command's children may start in other folders.
  if (settings.trace.starts_with('/')) setenv("GPUSHIM_TRACE", settings.trace.c_str(), 1);
  std::random_device random;
  const std::string run_name = hex(std::uint64_t{random()} << 32 | random());
  setenv("GPUSHIM_RUN", run_name.c_str(), 1);
  if (const auto error = preload_shim()) return give_up(*error);

  const int status = execute(options.command);
  if (settings.trace.starts_with('/') && settings.log != trace::Level::kQuiet &&
      status != kNotFound) {
    trace::print({summary(settings.trace, run_name)});
  }
  return status;
}

}  // namespace gpushim::command
