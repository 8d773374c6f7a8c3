#include "supervise.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.hpp"
#include "child.hpp"
#include "status.hpp"

namespace gpushim::command {
namespace {

constexpr int kKilledBy = 128;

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

}  // namespace

int supervise(std::vector<std::string> command) {
  const std::vector<char*> words = argument_list(command);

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

}  // namespace gpushim::command
