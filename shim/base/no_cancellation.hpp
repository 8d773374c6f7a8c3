#pragma once

#include <pthread.h>

namespace gpushim {

// The shim's reads and writes are points at which a thread can be cancelled. The program's call
// was not one.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace gpushim
