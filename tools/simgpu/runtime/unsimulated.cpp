// The shared runtime's functions that are not simulated.

#include "simgpu/machine/unsimulated.hpp"

#include "simgpu/runtime/runtime.hpp"

namespace simgpu::runtime {
namespace {

int refuse(const char* name) {
  say_not_simulated(name);
  return this_thread().last_error = cudaErrorNotSupported;
}

}  // namespace

#include "unsimulated.inc"

}  // namespace simgpu::runtime
