#include "base/own_stack.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <utility>

extern "C" {
extern void* __libc_stack_end;
void gpushim_call_on_stack(void* data, void (*work)(void*), void* top);
// Present if the program or the shim has AddressSanitizer. ThreadSanitizer follows calls, not
// stacks.
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*,
                                                                              std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**,
                                                                               std::size_t*);
}

namespace gpushim {
namespace {

constexpr std::size_t kEnoughRoom = std::size_t{512} << 10;
// As much as a thread has by default, since the driver compiles on it too.
constexpr std::size_t kOwnStackSize = std::size_t{8} << 20;
// On both sides. Valgrind takes a step of up to 2 MB for a large frame, not for another stack.
constexpr std::size_t kStackGuard = std::size_t{2} << 20;
constexpr std::size_t kStackMapping = kOwnStackSize + 2 * kStackGuard;

struct alignas(64) SpareStack {
  std::atomic<char*> bottom{nullptr};
};

// Only as many are ever made as are in use at once. No lock, so a fork finds nothing held.
constinit std::array<SpareStack, 16> spare_stacks{};

constinit std::atomic<bool> thread_stacks_trusted{true};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool stack_measured = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local std::size_t last_spare = 0;

RoomyStack roomy_part(std::uintptr_t bottom, std::size_t size) {
  return size > kEnoughRoom ? RoomyStack{bottom + kEnoughRoom, size - kEnoughRoom} : RoomyStack{};
}

RoomyStack measure_thread_stack() {
  if (!thread_stacks_trusted) return {};
  // glibc would read /proc for the first thread. The arguments may take a quarter of its limit.
  if (syscall(SYS_gettid) == getpid()) {
    rlimit limit{};
    if (getrlimit(RLIMIT_STACK, &limit) != 0) return {};
    const std::size_t size = std::min<rlim_t>(limit.rlim_cur, 8 * kOwnStackSize) / 4 * 3;
    return roomy_part(reinterpret_cast<std::uintptr_t>(__libc_stack_end) - size, size);
  }
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  return roomy_part(reinterpret_cast<std::uintptr_t>(bottom), size);
}

char* take_stack() {
  for (std::size_t i = 0; i < spare_stacks.size(); ++i) {
    auto& spare = spare_stacks[(last_spare + i) % spare_stacks.size()].bottom;
    if (char* bottom = spare != nullptr ? spare.exchange(nullptr) : nullptr) return bottom;
  }
  void* mapping = mmap(nullptr, kStackMapping, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* bottom = static_cast<char*>(mapping) + kStackGuard;
  if (mprotect(bottom, kOwnStackSize, PROT_READ | PROT_WRITE) == 0) return bottom;
  munmap(mapping, kStackMapping);
  return nullptr;
}

void give_stack_back(char* bottom) {
  for (std::size_t i = 0; i < spare_stacks.size(); ++i) {
    char* none = nullptr;
    if (spare_stacks[last_spare].bottom.compare_exchange_strong(none, bottom)) return;
    last_spare = (last_spare + 1) % spare_stacks.size();
  }
  munmap(bottom - kStackGuard, kStackMapping);
}

// A visit to one of the shim's stacks, which an exception may end too.
class StackVisit {
 public:
  StackVisit(char* bottom, void (*work)(void*), void* data)
      : bottom_(bottom),
        work_(work),
        data_(data),
        before_(std::exchange(
            roomy_stack, roomy_part(reinterpret_cast<std::uintptr_t>(bottom), kOwnStackSize))) {}

  ~StackVisit() {
    if (is_sanitized()) __sanitizer_finish_switch_fiber(fake_stack_, nullptr, nullptr);
    roomy_stack = before_;
    give_stack_back(bottom_);
  }

  void run() {
    if (is_sanitized()) __sanitizer_start_switch_fiber(&fake_stack_, bottom_, kOwnStackSize);
    gpushim_call_on_stack(this, arrive, bottom_ + kOwnStackSize);
  }

 private:
  static bool is_sanitized() { return __sanitizer_start_switch_fiber != nullptr; }

  // This frame outlives the sanitizer's record of the visit, so it must not be a part of that.
  [[gnu::no_sanitize_address]] static void arrive(void* data) {
    auto& visit = *static_cast<StackVisit*>(data);
    if (!is_sanitized()) return visit.work_(visit.data_);
    struct Departure {
      const void* bottom = nullptr;
      std::size_t size = 0;
      ~Departure() { __sanitizer_start_switch_fiber(nullptr, bottom, size); }
    } home;
    __sanitizer_finish_switch_fiber(nullptr, &home.bottom, &home.size);
    visit.work_(visit.data_);
  }

  char* bottom_;
  void (*work_)(void*);
  void* data_;
  RoomyStack before_;
  void* fake_stack_ = nullptr;
};

}  // namespace

void distrust_thread_stacks() {
  thread_stacks_trusted = false;
  roomy_stack = {};
}

void run_on_own_stack(void (*work)(void*), void* data) {
  const int saved_errno = errno;
  if (!std::exchange(stack_measured, true)) roomy_stack = measure_thread_stack();
  char* bottom = has_stack_room() ? nullptr : take_stack();
  errno = saved_errno;
  if (bottom == nullptr) return work(data);
  StackVisit(bottom, work, data).run();
}

}  // namespace gpushim
