#pragma once

#include "launch/site.hpp"
#include "modules/registry.hpp"

// The handlers of calls that take a kernel. Launches come here only once some kernel needs it.
namespace gpushim::calls {

std::uint64_t guard_launch(api::Call& call, const launch::LaunchCall& kind);
std::uint64_t guard_launch_on_several_gpus(api::Call& call);

struct Resolved {
  void* handle;
  std::shared_ptr<const modules::HandleInfo> known;
};

// These are for a call about a kernel on the GPU at `device_slot`, or on the current one if that is
// negative.
Result<Resolved, int> resolve_at(const api::Call& call, int kernel_slot, int device_slot);
int on_kernel(api::Call& call, int kernel_slot, int device_slot);

// Returns the status for the program. A `reason` is for a kernel whose plan has no refusal of its
// own.
int refuse_launch(const api::Call& call, const void* kernel, plan::KernelPlan reason = {});

std::uint64_t get_parameter_info(api::Call& call);
std::uint64_t get_node_parameters(api::Call& call);

}  // namespace gpushim::calls
