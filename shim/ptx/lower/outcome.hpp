#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/version.hpp"
#include "ptx/families.hpp"

// What lowering is asked for, and what it says of each kernel.
namespace gpushim::ptx {

// Whether the instructions that need real shared memory, other than ldmatrix and stmatrix, become
// loads, stores and atomics even on a GPU that has them. ptx/spill needs that.
enum class Accesses { kNative, kPlain };

struct Target {
  int sm = 0;       // the GPU's compute capability, from 50
  Version max_ptx;  // the highest PTX version that the driver reads, from 6.3
  Accesses accesses = Accesses::kNative;
};

struct Refusal {
  std::string instruction;  // an opcode, a directive or a special register
  std::string reason;       // completes "cannot run KERNEL: INSTRUCTION: "
};

// Where one parameter lies among a kernel's.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// For base/record_format.hpp. Linked cubins keep these, so the fields may not change.
template <typename Self>
  requires std::same_as<std::remove_const_t<Self>, Extent>
void fields(auto& visit, Self& extent) {
  visit(extent.offset, extent.size);
}

// What became of a kernel, with all that it calls.
struct Outcome {
  std::string name;
  std::optional<Refusal> refusal;  // if set, it is not in the text
  bool stub = false;
  // If set, the launch must not ask for programmatic stream serialization.
  bool griddepcontrol_removed = false;
  // What it emulates at far below native speed, such as "mma". Sorted.
  std::vector<std::string> slow;
  // If not empty, the launch must put the arguments in memory, so: see parameter_block.hpp.
  std::vector<Extent> parameter_block;
  Families families = 0;
  // If not 0, it declares so much shared memory that it only traps, and ptx/spill must serve it.
  std::uint64_t static_shared_bytes = 0;
};

}  // namespace gpushim::ptx
