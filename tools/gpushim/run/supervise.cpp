#include "run/supervise.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.hpp"
#include "common/child.hpp"
#include "common/status.hpp"

namespace gpushim::command {
namespace {

constexpr int kKilledBy = 128;

// A terminal signals the whole process group, but tells only a session's leader that it has hung
// up. What the command sends to its parent or its group must not come back to it.
bool is_for(pid_t child, const siginfo_t& signal) {
  if (signal.si_code == SI_KERNEL) return signal.si_signo == SIGHUP && getsid(0) == getpid();
  return signal.si_signo != SIGCHLD && signal.si_pid != child;
}

int wait_for(pid_t child, const sigset_t& awaited) {
  for (int status = 0;;) {
    if (waitpid(child, &status, WNOHANG) == child) {
      return WIFEXITED(status) ? WEXITSTATUS(status) : kKilledBy + WTERMSIG(status);
    }
    siginfo_t signal{};
    if (sigwaitinfo(&awaited, &signal) > 0 && is_for(child, signal)) kill(child, signal.si_signo);
  }
}

}  // namespace

int supervise(std::vector<std::string> command) {
  const std::vector<char*> words = argument_list(command);

  sigset_t awaited;
  sigset_t before;
  sigfillset(&awaited);
  // Job control stops this process too, and its own faults end it.
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    sigdelset(&awaited, signal);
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
