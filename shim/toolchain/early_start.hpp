#pragma once

#include "toolchain/subprocess.hpp"

namespace gpushim::toolchain {

// An nvdisasm that is started before its input is known. It opens that file once to check it, takes
// most of its time to start up, and then opens it again. So the first opening finds a few zeros,
// and a lease on a second file holds it at the other.
//
// The kernel ends a lease after 45 seconds, and another release may read its input differently, so
// the caller must check that the output is whole. The process must ignore SIGIO.
class EarlyStart {
 public:
  // The input's path is added to `command`. Unset if it cannot be done, as where there are no
  // leases.
  static std::optional<EarlyStart> of(std::vector<std::string> command);

  bool has_ended() { return process_.has_ended(); }
  // Waits until it asks for its input. False if it never does.
  bool give(std::string_view input);
  Subprocess& process() { return process_; }

 private:
  EarlyStart(Descriptor input, Subprocess process)
      : input_(std::move(input)), process_(std::move(process)) {}
  bool await_opening();

  Descriptor input_;
  Subprocess process_;
};

}  // namespace gpushim::toolchain
