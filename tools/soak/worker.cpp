// soak_worker FAULT CALLS SCORE_FILE: one process of the soak. soak.py describes the faults.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "workload.hpp"

namespace {

constexpr int kThreads = 16;
constexpr int kStages = 4;

long anonymous_kilobytes() {
  long resident = 0;
  long of_files = 0;
  if (std::FILE* file = std::fopen("/proc/self/statm", "re")) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
    if (std::fscanf(file, "%*d %ld %ld", &resident, &of_files) != 2) std::abort();
    std::fclose(file);
  }
  return (resident - of_files) * getpagesize() / 1024;
}

// The child has none of the threads that held locks, and must need none of those locks.
void fork_a_child(Score& score) {
  constexpr int kPatienceSeconds = 60;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceSeconds);
    dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return 1; }, nullptr);
    run_round(score, getpid(), false);
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return;
  ++score.wrong;
  std::puts("a child hung or crashed");
}

// As a daemon does. Its data file then has the number of standard error.
void close_descriptors(const std::string& data) {
  constexpr int kMostOpen = 256;
  for (int number = STDERR_FILENO; number < kMostOpen; ++number) close(number);
  if (open(data.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR) != STDERR_FILENO) std::abort();
}

// Each thread calls until the score reaches `calls`, while this one runs `meanwhile`.
template <typename Action>
void run_threads(Score& score, long calls, bool may_go_unrepaired, Action meanwhile) {
  static std::atomic<long> rounds{0};
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int count = 0; count < kThreads; ++count) {
    threads.emplace_back([=, &score] {
      while (score.calls < calls) run_round(score, rounds++, may_go_unrepaired);
    });
  }
  meanwhile();
}

}  // namespace

int main(int count, char** words) {
  if (count != 4) return 2;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string fault = words[1];
  const long calls = std::stol(words[2]);
  const int file = open(words[3], O_RDWR | O_CLOEXEC);
  void* area = mmap(nullptr, sizeof(Score), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (area == MAP_FAILED) return 2;
  Score& score = *static_cast<Score*>(area);

  const bool scarce = fault == "memory";
  if (scarce)
    reinterpret_cast<long (*)(long, long)>(dlsym(RTLD_DEFAULT, "fail_allocations"))(0, 997);
  if (const rlimit limit{200'000, 200'000}; fault == "disk") setrlimit(RLIMIT_FSIZE, &limit);
  const auto await = [&](long reached) {
    while (score.calls < reached) usleep(1000);
  };
  for (int stage = 1; stage <= kStages; ++stage) {
    const long goal = calls * stage / kStages;
    if (fault == "descriptors") close_descriptors(std::string(words[3]) + ".data");
    run_threads(score, goal, scarce, [&] {
      while (fault == "fork" && score.calls < goal) fork_a_child(score);
      if (fault != "exec") return;
      await(goal / 2);
      execl(words[0], words[0], "none", words[2], words[3], nullptr);
      std::abort();
    });
    if (stage == kStages / 2) score.early_kilobytes = anonymous_kilobytes();
  }
  score.late_kilobytes = anonymous_kilobytes();
  if (fault != "kill" && fault != "exit") return 0;
  run_threads(score, LONG_MAX, false, [&] {
    await(score.calls + calls / 100);
    if (fault == "kill") raise(SIGKILL);
    std::exit(0);
  });
}
