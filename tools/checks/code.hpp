#pragma once

#include <optional>
#include <string>

#include "checks/check.hpp"
#include "ptx/families.hpp"

// PTX for the checks to run: as it is, lowered, or compiled for another GPU and lifted.
namespace gpushim::checks {

// The targets whose replacements differ, the latest first.
inline constexpr int kOlderTargets[] = {90, 80, 75, 70, 61, 60, 50};

struct Rewritten {
  std::string ptx;
  ptx::Families families = 0;
  std::string refusal;  // if set, the text lacks the kernel
};

// `ptx` has one kernel.
Rewritten lowered_for(int sm, const std::string& ptx, const Machine& machine);
// The driver compiles it for `source`, and that code is lifted for this GPU. Throws Skipped if a
// tool is missing, or the lifter refuses the code.
Rewritten lifted_from(int source, const std::string& ptx, const Machine& machine);
// With a header that this machine takes. Unset if it lacks an instruction.
std::optional<std::string> native_form(const std::string& ptx, const Machine& machine);

// A GPU whose code this one cannot run, and which the shim often lifts from for it.
int usual_source(const Machine& machine);
// Throws Skipped, with the command that installs one.
void require_nvdisasm(int source, const Machine& machine);

}  // namespace gpushim::checks
