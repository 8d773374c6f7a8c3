#pragma once

#include <string>
#include <unordered_map>

#include "repair/rungs.hpp"

namespace gpushim::driver {

// What the shim must do about a kernel for as long as the program holds it.
struct Treatment {
  int original_sm = 0;      // the target that it was lowered from, if it was
  std::string refusal;      // why it must not be launched
  bool left_out = false;    // it was refused outright, and is not in the loaded code
  bool serialised = false;  // its griddepcontrol is gone, so it may not overlap the kernel before
  std::string emulated;     // what it does far more slowly than a native build would
  int status = 0;           // for the program, if it is refused
  plan::Cause cause;
};

using Treatments = std::unordered_map<std::string, Treatment>;

void add_treatments(Treatments& treatments, const repair::Candidate& candidate,
                    const plan::Plan& plan, int status);

}  // namespace gpushim::driver
