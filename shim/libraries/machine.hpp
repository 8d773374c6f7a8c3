#pragma once

#include "plan/libraries.hpp"

namespace gpushim::libraries {

// Programs open their libraries before they start CUDA, which the shim must not do for them, as
// they may yet fork. So until then this asks NVML. What neither tells is left empty.
plan::DriverAndGpus driver_and_gpus();

}  // namespace gpushim::libraries
