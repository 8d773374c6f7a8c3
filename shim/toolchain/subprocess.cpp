#include "toolchain/subprocess.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/patience.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "processor/processor.hpp"
#include "trace/output.hpp"

namespace gpushim::toolchain {
namespace {

Error no_files_for(std::string_view name) {
  return system_error(fmt::format("cannot make the files for {}", name));
}

bool exceeds(const Descriptor& file, std::size_t bytes) {
  const auto status = file.status();
  return status && std::cmp_greater(status->st_size, bytes);
}

// Nothing that could change what a compiler makes, as that would not be in the cache's key.
std::vector<std::string> environment() {
  std::vector<std::string> kept;
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "TMPDIR"}) {
    if (const char* value = secure_getenv(name)) kept.push_back(fmt::format("{}={}", name, value));
  }
  return kept;
}

// A compiler that held the program's sockets and pipes would keep them open after the program had
// closed them, or had been killed.
std::vector<int> programs_descriptors() {
  const Descriptor folder(open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC));
  std::vector<int> numbers;
  for (const std::string& name : names_in(*folder)) {
    const int number = parse_number<int>(name).value_or(0);
    if (number > kProduct && fcntl(number, F_GETFD) == 0) numbers.push_back(number);
  }
  return numbers;
}

Result<pid_t> spawn(const std::vector<std::string>& command, int input, int log, int product) {
  const std::vector<std::string> variables = environment();
  std::vector<const char*> argv = pointers_to(command);
  std::vector<const char*> envp = pointers_to(variables);
  argv.push_back(nullptr);
  envp.push_back(nullptr);
  const std::vector<int> unwanted = programs_descriptors();
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  // These allocate. Without one of them, the compiler would read or overwrite a file of the
  // program's.
  int error = 0;
  const std::array<int, kProduct + 1> given{input, log, log, product};
  for (int number = 0; number <= kProduct && error == 0; ++number)
    error = posix_spawn_file_actions_adddup2(&files, given[number], number);
  for (const int number : unwanted) posix_spawn_file_actions_addclose(&files, number);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  // Before 2.24, glibc would otherwise fork, and run the program's fork handlers.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_USEVFORK);
  pid_t child = 0;
  if (error == 0) {
    error = posix_spawn(&child, argv[0], &files, &attributes, const_cast<char**>(argv.data()),
                        const_cast<char**>(envp.data()));
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return child;
  errno = error;
  return system_error(fmt::format("cannot start {}", command[0]));
}

}  // namespace

// Numbered above the child's four, which the program may have left free.
Descriptor memory_file() {
  constexpr unsigned kCloseOnExec = 1;  // MFD_CLOEXEC, which glibc has from 2.27
  const Descriptor file(
      static_cast<int>(syscall(processor::kMemfdCreate, "gpushim", kCloseOnExec)));
  return Descriptor(file ? fcntl(*file, F_DUPFD_CLOEXEC, kProduct + 1) : -1);
}

Result<Subprocess> Subprocess::start(const std::vector<std::string>& command, int input) {
  Subprocess made;
  made.path_ = command[0];
  made.log_ = memory_file();
  made.product_ = memory_file();
  if (!made.log_ || !made.product_) return no_files_for(command[0]);
  const auto child = spawn(command, input, *made.log_, *made.product_);
  if (!child) return child.error();
  made.running_ = *child;
  return made;
}

Subprocess::Subprocess(Subprocess&& other) noexcept
    : path_(std::move(other.path_)),
      log_(std::move(other.log_)),
      product_(std::move(other.product_)),
      running_(std::exchange(other.running_, 0)),
      status_(other.status_) {}

Subprocess::~Subprocess() { stop(); }

// If the program ignores SIGCHLD or reaps every child, the end shows as ECHILD, with no status.
bool Subprocess::has_ended() {
  if (running_ != 0 && waitpid(running_, &status_, WNOHANG) != 0) running_ = 0;
  return running_ == 0;
}

void Subprocess::stop() {
  if (has_ended()) return;
  kill(running_, SIGKILL);
  wait_until(std::chrono::seconds(5), [&] { return has_ended(); });
  running_ = 0;
}

Result<Finished> Subprocess::finish(std::chrono::milliseconds patience, std::string_view name,
                                    std::size_t longest_log) {
  if (name.empty()) name = path_;
  bool floods = false;  // its files are in memory, which is the program's too
  const auto over = [&] {
    if (has_ended()) return true;
    return floods = exceeds(log_, longest_log) || exceeds(product_, image::kLargestImage);
  };
  if (!wait_until(patience, over) || floods) {
    stop();
    if (floods) return make_error("{} was stopped for writing too much", name);
    return make_error("{} was stopped after {} seconds", name, patience.count() / 1000);
  }
  return Finished{WIFSIGNALED(status_) ? fmt::format("was killed by signal {}", WTERMSIG(status_))
                  : status_ != 0       ? fmt::format("ended with status {}", WEXITSTATUS(status_))
                                       : "",
                  log_.content(longest_log).value_or(""),
                  product_.content(image::kLargestImage).value_or(""), WIFSIGNALED(status_)};
}

Result<Finished> run_subprocess(const std::vector<std::string>& command, std::string_view input,
                                std::chrono::milliseconds patience, std::string_view name,
                                std::size_t longest_log) {
  const Descriptor given = memory_file();
  if (!given || !trace::write_quietly(*given, input))
    return no_files_for(name.empty() ? command[0] : name);
  lseek(*given, 0, SEEK_SET);
  auto process = Subprocess::start(command, *given);
  return process ? process->finish(patience, name, longest_log) : process.error();
}

}  // namespace gpushim::toolchain
