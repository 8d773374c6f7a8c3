#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "repair/rungs.hpp"

namespace gpushim::driver {

struct HostFallback;

// What the shim must do about a kernel for as long as the program holds it.
struct Treatment {
  int original_sm = 0;      // the target that it was lowered from, if it was
  std::string refusal;      // why it must not be launched
  bool left_out = false;    // it was refused outright, and is not in the loaded code
  bool serialised = false;  // its griddepcontrol is gone, so it may not overlap the kernel before
  std::string emulated;     // what it does far more slowly than a native build would
  int status = 0;           // for the program, if it is refused
  plan::Cause cause;
  plan::Method method = plan::method::kLowerTarget;  // that made it, or refused it
  std::string trouble;  // what is wrong with its module, if the user has not been told
  std::shared_ptr<const HostFallback> host;  // runs in its place
};

// Where a kernel or a variable is to be looked up, and by which name.
struct Held {
  void* holder = nullptr;
  std::string name;
  Treatment treatment;
};

using Treatments = std::unordered_map<std::string, Treatment>;

void add_treatments(Treatments& treatments, const repair::Candidate& candidate,
                    const plan::Plan& plan, int status);

// The treatment of a kernel for which GPUSHIM_SKIP turns one of these methods off.
std::optional<Treatment> skipped(const std::vector<plan::Method>& methods,
                                 const std::string& kernel, const std::string& file,
                                 plan::Cause cause, int status);

// Why this candidate may not be used, if GPUSHIM_SKIP turns off the compiler that made it.
std::optional<Error> compiler_skipped(const repair::Candidate& candidate, const std::string& file);

// PTX in which the kernel only traps.
std::string trap_module(repair::Target target, const std::string& kernel);

}  // namespace gpushim::driver
