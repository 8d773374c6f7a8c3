#pragma once

#include "api/call.hpp"

namespace gpushim::hook {

enum class Way {
  kPass,                // jump to the real function
  kCheck,               // call it, and report a failure
  kHandleWhenWatching,  // kCheck, until some kernel needs its launches looked at
  kLaunchOfFirst,       // kHandleWhenWatching, once the first argument is noted as launched
  kLaunchOfSecond,      // the same for the second
  kHandleRefusedSizes,  // kCheck, unless a GEMM of this m, n and k may have been refused
  kHandleAfterRefusal,  // kCheck, until cuBLASLt has refused some matmul
  kHandle,              // run the handler
};

struct KernelPlan {
  Way way;
  api::Handler handler = nullptr;
};

// The two calls by which every <<<>>> hands its geometry to its stub. They only push and pop it,
// and wrapping them would double the shim's cost for a launch.
bool configures_launch(api::Function function);

KernelPlan treatment_of(api::Function function, const void* real);

}  // namespace gpushim::hook
