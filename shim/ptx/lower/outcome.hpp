#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/version.hpp"

// What lowering is asked for, and what it says of each kernel.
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

}  // namespace gpushim::ptx
