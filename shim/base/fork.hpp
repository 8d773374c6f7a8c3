#pragma once

#include <sys/types.h>

namespace gpushim {

// getpid(), without its system call.
pid_t process_id();

// While one of these lives, another thread's fork waits, for a second at most. It is for locks that
// glibc would leave held in the child, such as that of dl_iterate_phdr. It allocates nothing.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

}  // namespace gpushim
