#include "trace/writer/lost_pages.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace gpushim::trace {
namespace {

// Not through __tls_get_addr, which a signal handler may not call.
[[gnu::tls_model("initial-exec")]] constinit thread_local StoresToWindow* storing = nullptr;

struct sigaction programs_action;
constinit std::atomic<bool> catching{false};

void on_bus_error(int number, siginfo_t* info, void* context) {
  const bool fault = info->si_code == BUS_ADRERR;
  if (fault && storing != nullptr && storing->absorb(info->si_addr)) return;
  if (programs_action.sa_handler == SIG_DFL) {
    // A fault comes again by itself, with its address for the core file.
    sigaction(number, &programs_action, nullptr);
    if (!fault) raise(number);
  } else if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(number, info, context);
  } else {
    programs_action.sa_handler(number);
  }
}

}  // namespace

// Once only: a handler that the program installs later may call this one in its turn.
bool catch_lost_pages() {
  if (catching) return true;
  if (sigaction(SIGBUS, nullptr, &programs_action) != 0 || programs_action.sa_handler == SIG_IGN ||
      (programs_action.sa_flags & SA_RESETHAND) != 0) {
    return false;
  }
  struct sigaction own = programs_action;
  own.sa_sigaction = on_bus_error;
  own.sa_flags |= SA_SIGINFO | (programs_action.sa_handler == SIG_DFL ? SA_ONSTACK : 0);
  catching = true;
  return sigaction(SIGBUS, &own, nullptr) == 0;
}

StoresToWindow::StoresToWindow(std::span<char> window) : window_(window) {
  storing = this;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

StoresToWindow::~StoresToWindow() { storing = nullptr; }

bool StoresToWindow::were_lost() const {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return lost_;
}

bool StoresToWindow::absorb(const void* address) {
  const auto start = reinterpret_cast<std::uintptr_t>(window_.data());
  if (reinterpret_cast<std::uintptr_t>(address) - start >= window_.size()) return false;
  lost_ = syscall(SYS_mmap, start, window_.size(), long{PROT_READ | PROT_WRITE},
                  long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}, -1L, 0L) != -1;
  return lost_;
}

}  // namespace gpushim::trace
