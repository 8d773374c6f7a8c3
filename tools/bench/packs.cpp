// Prints what the shim adds to a launch that it redirects. It needs the shim preloaded, and
// GPUSHIM_PACKS naming the folder "packs" beside it.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

extern "C" decltype(cuLaunchKernel) idle_launch;

namespace {

constexpr int kCalls = 10'000;
constexpr int kRounds = 300;
// A fat binary with no images.
constexpr std::array<std::uint32_t, 4> kNoCode{0xba55ed50, 0x00100001};
constexpr const char* kOverlapping =
    ".version 7.8\n.target sm_90\n.address_size 64\n"
    ".visible .entry overlapping() { griddepcontrol.wait; ret; }\n";

void require(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "A call gave %d. Is the shim preloaded, and the pack named?\n", status);
  std::exit(1);
}

// The fastest round: a shared machine only ever adds time.
template <typename Launch>
double nanoseconds(Launch launch) {
  double best = HUGE_VAL;
  for (int round = 0; round < kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) require(launch());
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / kCalls);
  }
  return best;
}

void measure(const char* what, CUfunction kernel) {
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, nullptr, &overlap, 1};
  const double direct = nanoseconds(
      [&] { return idle_launch(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); });
  const double plain = nanoseconds(
      [&] { return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr); });
  const double extended =
      nanoseconds([&] { return cuLaunchKernelEx(&config, kernel, nullptr, nullptr); });
  std::printf("%-44s %6.1f %6.1f %6.1f\n", what, direct, plain - direct, extended - direct);
}

CUfunction function_in(const void* image, const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  require(cuModuleLoadData(&module, image));
  require(cuModuleGetFunction(&function, module, name));
  return function;
}

CUfunction kernel_in(const void* image, const char* name) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  require(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  require(cuLibraryGetKernel(&kernel, library, name));
  return reinterpret_cast<CUfunction>(kernel);
}

}  // namespace

int main() {
  std::printf("%-44s %6s %6s %6s\n", "A redirected launch, in ns", "direct", "added", "Ex");
  CUfunction replaced = function_in(kNoCode.data(), "replaced");
  measure("source or donor", replaced);
  measure("host fallback", function_in(kNoCode.data(), "on_host"));
  measure("source or donor, once launches are watched", replaced);
  measure("other code on each kind of GPU", kernel_in(kNoCode.data(), "replaced"));
  measure("with its overlap attribute dropped", function_in(kOverlapping, "overlapping"));
}
