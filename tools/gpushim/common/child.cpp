#include "common/child.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/files.hpp"
#include "base/text.hpp"

namespace gpushim::command {
namespace {

// cuInit takes tens of seconds on a machine with many GPUs and no persistence daemon.
constexpr unsigned kPatienceInSeconds = 120;

}  // namespace

Result<std::string> in_child(const std::function<void()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("cannot make a pipe");
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    alarm(kPatienceInSeconds);
    work();
    _exit(0);
  }
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), count);
  close(ends[0]);
  if (child < 0) return system_error("cannot start a process");
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFSIGNALED(status)) return output;
  return Error{WTERMSIG(status) == SIGALRM
                   ? fmt::format("it did not answer in {} seconds", kPatienceInSeconds)
                   : fmt::format("it crashed: {}", strsignal(WTERMSIG(status)))};
}

std::vector<char*> argument_list(std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (std::string& word : words) list.push_back(word.data());
  list.push_back(nullptr);
  return list;
}

void become(std::vector<std::string> command) {
  execvp(command[0].c_str(), argument_list(command).data());
  write_all(STDERR_FILENO, system_error("cannot run " + command[0]).message);
}

}  // namespace gpushim::command
