// Preloaded after the shim, this measures how long a program's main thread spends in it. A moment
// is the shim's if the innermost frame outside the C and C++ libraries is. That takes in its system
// calls, page faults and waits, and leaves out the driver and the libraries that it calls.
// Appends "PROCESSOR WALL UNKNOWN", in seconds, to the file that SAMPLER_OUTPUT names.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace {

constexpr long kPeriod = 500'000;  // ns
constexpr int kSignal = SIGURG;    // harmless if it is pending at an exec
constexpr auto kSeenThrough = std::to_array<std::string_view>(
    {"libc.so", "libm.so", "libstdc++.so", "libgcc_s.so", "ld-linux", "linux-vdso", "libsampler"});

enum class Owner { kUnknown, kShim, kOther };

struct Times {
  double processor = 0;
  double wall = 0;
};

Times last;
Times in_shim;
double unknown = 0;  // processor time under stacks that could not be followed
pid_t sampled = 0;

Times now() {
  const auto seconds = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };
  return {seconds(CLOCK_THREAD_CPUTIME_ID), seconds(CLOCK_MONOTONIC)};
}

_Unwind_Reason_Code judge_frame(_Unwind_Context* frame, void* owner) {
  dl_find_object object{};
  if (_dl_find_object(reinterpret_cast<void*>(_Unwind_GetIP(frame)), &object) != 0)
    return _URC_END_OF_STACK;
  std::string_view name = object.dlfo_link_map->l_name;
  name.remove_prefix(name.rfind('/') + 1);
  if (std::ranges::any_of(kSeenThrough, [&](auto one) { return name.starts_with(one); }))
    return _URC_NO_REASON;
  *static_cast<Owner*>(owner) = name.starts_with("libgpushim") ? Owner::kShim : Owner::kOther;
  return _URC_END_OF_STACK;
}

void sample(int /*signal*/) {
  const int saved_errno = errno;
  const Times until = now();
  Owner owner = Owner::kUnknown;
  _Unwind_Backtrace(judge_frame, &owner);
  if (owner == Owner::kUnknown) unknown += until.processor - last.processor;
  if (owner == Owner::kShim) {
    in_shim.processor += until.processor - last.processor;
    in_shim.wall += until.wall - last.wall;
  }
  last = now();
  errno = saved_errno;
}

// The timer follows the wall clock, because those of processor time only tick with the scheduler.
[[gnu::constructor]] void start_sampling() {
  sample(0);  // the unwinder's first use is not safe in a handler
  unknown = 0;
  sampled = getpid();
  struct sigaction action{};
  action.sa_handler = sample;
  action.sa_flags = SA_RESTART;
  sigevent event{.sigev_signo = kSignal, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = gettid();
  const itimerspec period{{0, kPeriod}, {0, kPeriod}};
  timer_t timer{};
  if (sigaction(kSignal, &action, nullptr) != 0 ||
      timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      timer_settime(timer, 0, &period, nullptr) != 0)
    std::abort();
}

[[gnu::destructor]] void write_times() {
  const char* path = std::getenv("SAMPLER_OUTPUT");
  std::FILE* file = path != nullptr && getpid() == sampled ? std::fopen(path, "a") : nullptr;
  if (file == nullptr) return;
  std::fprintf(file, "%f %f %f\n", in_shim.processor, in_shim.wall, unknown);
  std::fclose(file);
}

}  // namespace
