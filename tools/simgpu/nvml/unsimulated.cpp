// NVML's functions that are not simulated.

#include "simgpu/machine/unsimulated.hpp"

#include <nvml.h>

namespace simgpu {
namespace {

int refuse(const char* name) {
  say_not_simulated(name);
  return NVML_ERROR_NOT_SUPPORTED;
}

}  // namespace

#include "unsimulated.inc"

}  // namespace simgpu
