#pragma once

#include <functional>

#include "modules/registry.hpp"

namespace gpushim::repair {

// How a module's failure to load came to light.
struct LoadFailure {
  int status = 0;
  bool inferred = false;  // the program's call did not return that status
  std::string jit_log;
};

using RepairResult = Result<std::vector<plan::Method>, modules::RepairedModule::Refusal>;

// Records the failure, runs `repair` if the plan allows one, and records and prints the outcome.
// If there is no repair, `defer` may yet make the code load, for packs to serve. Returns the
// failure's id if either was done.
std::optional<trace::EventId> attempt_repair(
    const api::Call& call, const modules::Source& source, const modules::ModulePlan& planned,
    const LoadFailure& fault, const std::function<RepairResult()>& repair,
    const std::function<bool(const modules::RepairedModule::Refusal&)>& defer = {});

// Whether the shim has something to do for this code: a repair, a refusal, or the work of packs.
bool needs_attention(const modules::ModulePlan& planned);
// Why the module cannot be repaired, if that would split its managed variables.
std::optional<std::string> split_variables(const modules::LoadedModule& module,
                                           const modules::ModulePlan& planned);

// attempt_repair() for a loaded module, on the plan's GPU.
modules::GpuState& repair_module(const api::Call& call, modules::LoadedModule& module,
                                 modules::ModulePlan planned, const LoadFailure& fault);

// The state of a library on this GPU, judged and repaired at its first use there. Null if the
// library is fine on every GPU. `status` is that of the program's call on the original, if one was
// made.
modules::GpuState* library_on_gpu(const api::Call& call, modules::LoadedModule& module,
                                  const real::Device& device, int status);

// Judges a library's headers against every GPU, once.
modules::LoadedModule::Health health_of_library(modules::LoadedModule& module);

// Records and prints that one kernel cannot run. Returns the status for the program.
int refuse_kernel(const api::Call& call, trace::Subject subject,
                  const plan::KernelPlan& kernel_plan, trace::EventId failure = 0);

}  // namespace gpushim::repair
