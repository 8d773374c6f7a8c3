#pragma once

#include <atomic>

#include "api/call.hpp"
#include "real/driver.hpp"

// Which wrapper and which handler a function gets.
namespace gpushim::hook {

enum class Wrapper {
  kPass,                // jump to the real function
  kCheck,               // call it, and report a failure
  kHandleWhenWatching,  // kCheck, until some kernel needs its launches looked at
  kLaunchOfFirst,       // kHandleWhenWatching, once the first argument is noted as launched
  kLaunchOfSecond,      // the same for the second
  kHandleRefusedSizes,  // kCheck, unless a GEMM of this m, n and k may have been refused
  kHandlePlaceholder,   // kCheck, unless a matmul has the algorithm that stands for the fallbacks
  kHandle,              // run the handler; with none, get_proc_address() or make_handle()
};

struct WrapperChoice {
  Wrapper wrapper;
  api::Handler handler = nullptr;
};

// Set before the first launch can be made, and quicker to ask than the settings.
inline constinit std::atomic<bool> tracing_all_calls{false};

bool traces_all_calls();

// Whether `real` may be in a library of CUDA 13 that has dropped one of the GPUs.
bool may_be_exchanged(api::Function function, const void* real);

int assumed_sm(const real::Device& device);

bool is_get_proc_address(api::Function function);

// The two calls by which every <<<>>> hands its geometry to its stub. They only push and pop it,
// and wrapping them would double the shim's cost for a launch.
bool configures_launch(api::Function function);

WrapperChoice choose_wrapper(api::Function function, const void* real);

}  // namespace gpushim::hook
