#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

// All that the simulated driver sees of the PTX interpreter.
namespace simgpu::interp {

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
};

// Global memory. A device address is the host address of the same bytes.
class Memory {
 public:
  virtual ~Memory() = default;
  // The allocation that holds `address`, if a kernel may touch it.
  virtual std::optional<Range> find(std::uint64_t address) const = 0;
  // Zeroed bytes.
  virtual std::uint64_t allocate(std::size_t size, std::size_t alignment) = 0;
  virtual void release(std::uint64_t address) = 0;
};

struct Parameter {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  std::size_t static_shared_bytes = 0;
  std::size_t local_bytes = 0;
  unsigned max_threads = 0;                  // from .maxntid, or 0
  std::array<unsigned, 3> required_block{};  // from .reqntid, or zeros
  int target_sm = 0;
};

struct Launch {
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  std::size_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;         // packed as Kernel::parameters says
  std::uint64_t* thread_instructions = nullptr;  // if set, gets how many were run
};

struct Fault {
  enum class Kind {
    kIllegalAddress,
    kMisalignedAddress,
    kIllegalInstruction,
    kTrap,
    kAssert,
    kHang
  };
  Kind kind;
  std::string message;  // names the kernel, the line, the thread and the address or instruction
};

// Linked PTX modules with one instance of their variables, which live as long as it does.
class Program {
 public:
  // `units` are PTX texts whose .extern symbols resolve against each other. `sm` is the GPU's
  // compute capability. An instruction that the interpreter does not know loads, and faults if run.
  static gpushim::Result<std::unique_ptr<Program>> load(std::span<const std::string> units, int sm,
                                                        Memory& memory);
  virtual ~Program() = default;

  virtual std::span<const Kernel> kernels() const = 0;
  // A .global or .const variable.
  virtual std::optional<Range> variable(std::string_view name) const = 0;
  // Runs kernels()[kernel] to its end. Device printf goes to standard output.
  virtual std::optional<Fault> run(std::size_t kernel, const Launch& launch) = 0;
  // Decodes every function, and describes each instruction that would fault as unknown.
  virtual std::vector<std::string> unknown_instructions() = 0;
};

}  // namespace simgpu::interp
