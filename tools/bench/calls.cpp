// Prints "WAY<tab>NANOSECONDS" for a successful launch on each way in, with THREADS threads at
// once.
#include <dlfcn.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "idle.hpp"

namespace {

constexpr int kCalls = 2'000'000;
constexpr int kRounds = 9;
constexpr Dim3 kOne{1, 1, 1};

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

// The fastest round of the slowest thread: a shared machine only ever adds time.
template <typename Launch>
void measure(const char* way, int threads, Launch launch) {
  std::vector<double> times(threads, HUGE_VAL);
  std::barrier together(threads);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&, thread] {
      for (int round = 0; round < kRounds; ++round) {
        together.arrive_and_wait();
        const double start = thread_nanoseconds();
        for (int call = 0; call < kCalls; ++call) launch();
        times[thread] = std::min(times[thread], (thread_nanoseconds() - start) / kCalls);
      }
    });
  }
  running.clear();
  std::printf("%s\t%.2f\n", way, std::ranges::max(times));
}

void measure_pointer(const char* way, int threads, void* pointer) {
  const auto launch = reinterpret_cast<LaunchKernel>(pointer);
  measure(way, threads,
          [launch] { launch(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); });
}

}  // namespace

int main(int count, char** words) {
  const int threads = count > 1 ? std::stoi(words[1]) : 1;
  void* found = nullptr;
  measure("exported cuLaunchKernel", threads,
          [] { cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); });
  measure_pointer("dlsym", threads, dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));
  cuGetProcAddress("cuLaunchKernel", &found, 11030, 0);
  measure_pointer("cuGetProcAddress", threads, found);
  cuGetProcAddress_v2("cuLaunchKernel", &found, 12000, 0, nullptr);
  measure_pointer("cuGetProcAddress_v2", threads, found);
  measure("shared runtime, cudaLaunchKernel", threads,
          [] { cudaLaunchKernel(nullptr, kOne, kOne, nullptr, 0, nullptr); });
  measure("shared runtime, <<<>>>", threads, [] {
    __cudaPushCallConfiguration(kOne, kOne, 0, nullptr);
    __cudaPopCallConfiguration(nullptr, nullptr, nullptr, nullptr);
    __cudaLaunchKernel(nullptr, kOne, kOne, nullptr, 0, nullptr);
  });
}
