#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.hpp"
#include "base/result.hpp"
#include "base/version.hpp"
#include "ptx/module.hpp"
#include "ptx/parts.hpp"

namespace gpushim::ptx {

struct Target {
  int sm = 0;       // the GPU's compute capability, from 50
  Version max_ptx;  // the highest PTX version that the driver reads, from 6.3
};

struct Refusal {
  std::string instruction;  // an opcode, a directive or a special register
  std::string reason;       // completes "cannot run KERNEL: INSTRUCTION: "
};

// What became of a kernel, with all that it calls.
struct Outcome {
  std::string name;
  std::optional<Refusal> refusal;  // if set, it is not in the text
  bool stub = false;
  // If set, the launch must not ask for programmatic stream serialization.
  bool griddepcontrol_removed = false;
  // What it emulates at far below native speed, such as "mma". Sorted.
  std::vector<std::string> slow;
};

struct Lowered {
  std::string text;
  Arch target;  // the text's .target and .version
  Version version;
  std::vector<Outcome> kernels;  // in the module's order
  // Exported functions that were refused, and variables whose initial value names a refused one.
  std::vector<Outcome> refused_symbols;
};

// These fail only for a target out of range, a kernel that the module does not define, or a result
// that grows past its limit.
Result<Lowered> lower_part(const Module& module, const Part& part, const Target& target);
// The kernel gets its own instance of each variable that it uses.
Result<Lowered> lower_kernel(const Module& module, std::string_view name, const Target& target);
// Also keeps exported and .extern symbols that no kernel uses, for a later link.
Result<Lowered> lower_module(const Module& module, const Target& target);

}  // namespace gpushim::ptx
