#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "interp/launch.hpp"

// All that the simulated driver sees of the PTX interpreter.
namespace simgpu::interp {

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
