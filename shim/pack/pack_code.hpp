#pragma once

#include "pack/donor.hpp"
#include "pack/manifest.hpp"
#include "plan/module_plan.hpp"

namespace gpushim::pack {

// The GPU that a replacement is for.
struct TargetGpu {
  plan::Machine machine;
  plan::Policy policy;
  int reported_sm = 0;  // the capability that the program was given, or would be if it asked now
};

// Device code from a pack, to be loaded as one module, and the plan for its repair.
struct PackCode {
  Module module;
  plan::Plan plan;
  Inventory inventory;
  bool from_source = false;  // it was compiled for the capability that the program is given
};

// The error names the file, and says why the GPU cannot run its code. With `sm`, only images of
// that architecture are considered, if there are any.
Result<std::shared_ptr<const PackCode>> make_pack_code(Module module, const TargetGpu& target_gpu,
                                                       std::optional<int> sm, bool from_source);

// What takes a kernel's or a variable's place.
struct Replacement {
  const Entry* entry = nullptr;
  std::shared_ptr<const PackCode> pack_code;  // null for a host fallback
  std::string name;                           // in `pack_code`
  int sm = 0;                                 // the PTX target that a kernel is to report
  std::uint32_t host_flags = 0;

  const std::string& file() const { return pack_code ? pack_code->module.file : entry->path; }
};

}  // namespace gpushim::pack
