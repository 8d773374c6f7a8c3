#pragma once

#include <memory>
#include <unordered_map>

#include "plan/methods/translation.hpp"
#include "plan/plan.hpp"

// The one decision: what becomes of each kernel of a module that is repaired.
namespace gpushim::plan {

// What the shim must do about a kernel for as long as the program holds it.
struct KernelPlan {
  int original_sm = 0;      // the target that it was lowered from, if it was
  std::string refusal;      // why it must not be launched
  bool left_out = false;    // it was refused outright, and is not in the loaded code
  bool serialised = false;  // its griddepcontrol is gone, so it may not overlap the kernel before
  std::string emulated;     // what it does far more slowly than a native build would
  int status = 0;           // for the program, if it is refused
  Cause cause;
  Method method = method::kLowerTarget;  // that made it, or refused it
  std::string fault;                 // what is wrong with its module, if the user has not been told
  std::shared_ptr<const void> host;  // the pack's host code that runs in its place
  // The layout of its arguments, if it reads them from device memory.
  std::vector<ptx::Extent> parameter_block;
  std::uint64_t static_shared_bytes = 0;  // if they are so many that only a copy of it can run
};

using KernelPlans = std::unordered_map<std::string, KernelPlan>;

// `outcome` is what the method made of the kernel, or null if it has not looked at single kernels.
KernelPlan plan_kernel(const Plan& plan, const std::string& name,
                       const ptx::Outcome* outcome = nullptr);
KernelPlans plan_kernels(const Plan& plan, const Translation& translation);

}  // namespace gpushim::plan
