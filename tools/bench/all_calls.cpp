// Prints "CALLS NANOSECONDS": the mean processor time of a launch with arguments of a real length,
// the kernel's share included, with THREADS threads at once.
#include <cstdio>
#include <ctime>
#include <string>
#include <thread>
#include <vector>

#include "idle.hpp"

int main(int count, char** words) {
  constexpr int kCalls = 400'000;
  const int threads = count > 1 ? std::stoi(words[1]) : 1;
  const auto launch = [threads] {
    void* pointer = &pointer;
    for (int call = 0; call < kCalls / threads; ++call)
      cuLaunchKernel(pointer, 4096, 1, 1, 256, 1, 1, 0, pointer, &pointer, nullptr);
  };
  const std::clock_t start = std::clock();
  std::vector<std::jthread> running(threads);
  for (std::jthread& thread : running) thread = std::jthread(launch);
  running.clear();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  std::printf("%d %.1f\n", kCalls / threads * threads, seconds * 1e9 / kCalls);
}
