// Prints "WAY<tab>NANOSECONDS" for a successful launch on each way in, and for successful GEMMs,
// with THREADS threads at once.
#include <dlfcn.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <cstdio>
#include <cstdlib>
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

constexpr std::int64_t kSide = 768;
constexpr std::int64_t kRefusedSide = 51866;
constexpr float kScalar = 1;
float anywhere;

int gemm_ex(int side, int algorithm) {
  return cublasGemmEx(&anywhere, 0, 0, side, side, side, &kScalar, &anywhere, 0, side, &anywhere, 0,
                      side, &kScalar, &anywhere, 0, side, 68, algorithm);
}

int matmul(const std::int64_t* layout, const Algorithm* algorithm) {
  return cublasLtMatmul(&anywhere, &anywhere, &kScalar, &anywhere, layout, &anywhere, layout,
                        &kScalar, &anywhere, layout, &anywhere, layout, algorithm, nullptr, 0,
                        nullptr);
}

void measure_gemms(int threads) {
  measure("cublasSgemm", threads, [] {
    cublasSgemm_v2(&anywhere, 0, 0, kSide, kSide, kSide, &kScalar, &anywhere, kSide, &anywhere,
                   kSide, &kScalar, &anywhere, kSide);
  });
  measure("cublasGemmEx", threads, [] { gemm_ex(kSide, -1); });
  measure("cublasLtMatmul", threads, [] { matmul(&kSide, nullptr); });

  // The idle libraries refuse these algorithms, and the shim serves those calls by a retry.
  const Algorithm algorithm{};
  const int wanted = std::getenv("LD_PRELOAD") != nullptr ? 0 : kNotSupported;
  if (gemm_ex(kRefusedSide, 1) != wanted || matmul(&kRefusedSide, &algorithm) != wanted) {
    std::fputs("the refused calls were not repaired: set GPUSHIM_REPAIR=all\n", stderr);
    std::exit(1);
  }
  measure("cublasGemmEx, another size refused", threads, [] { gemm_ex(kSide, -1); });
  measure("cublasGemmEx, this size refused", threads, [] { gemm_ex(kRefusedSide, -1); });
  measure("cublasLtMatmul, this size refused", threads, [] { matmul(&kRefusedSide, nullptr); });
  Suggestion placeholder{};
  int count = 0;
  const int status = cublasLtMatmulAlgoGetHeuristic(&anywhere, &anywhere, &kSide, &kSide, &kSide,
                                                    &kSide, &anywhere, 1, &placeholder, &count);
  if (status != wanted) std::exit(1);
  measure("cublasLtMatmul, heuristic refused", threads, [] { matmul(&kSide, &kGoodAlgorithm); });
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
  measure_gemms(threads);
}
