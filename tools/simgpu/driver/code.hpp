#pragma once

#include <functional>
#include <span>

#include "simgpu/driver/memory.hpp"
#include "simgpu/images/select.hpp"

namespace simgpu {

// What only the machine code tells.
struct Resources {
  int registers = 0;
  std::size_t constant_bytes = 0;
};

struct KernelFacts : interp::Kernel {
  int binary_sm = 0;
  // May have to compile the kernel, the first time.
  std::function<Resources()> resources = [] { return Resources{}; };
  std::size_t index = 0;  // in the interpreter's program
};

// Linked units with one instance of their variables. Machine code of unknown source has its
// kernels' facts and its variables, but cannot run.
class Code {
 public:
  Code(const std::vector<Unit>& units, const Context& context);
  Code(const Code&) = delete;
  ~Code();

  const std::map<std::string, KernelFacts, std::less<>>& kernels() const { return kernels_; }
  std::optional<interp::Range> variable(const std::string& name) const;
  // Null for machine code.
  interp::Program* program() const { return program_.get(); }

 private:
  void interpret(const std::vector<Unit>& units, const Gpu& gpu);

  KernelMemory memory_;
  std::unique_ptr<interp::Program> program_;
  std::map<std::string, KernelFacts, std::less<>> kernels_;
  std::map<std::string, interp::Range> variables_;
};

// The log buffers among a call's JIT options. Their sizes are written back, so the arrays must
// outlive this.
class JitOptions {
 public:
  JitOptions() = default;
  JitOptions(unsigned count, const CUjit_option* options, void** values);

  // Runs `compile`, and fills the logs according to how it ends.
  template <typename Compile>
  void logging(Compile compile) const {
    try {
      compile();
    } catch (const Failure& failure) {
      write_logs(failure.log);
      throw;
    }
    write_logs({});
  }

  int target_sm() const { return target_sm_; }
  bool line_info() const { return line_info_; }

 private:
  struct Log {
    void write(std::string_view text) const;

    char* buffer = nullptr;
    std::size_t capacity = 0;
    void** size = nullptr;
  };

  void write_logs(std::string_view errors) const;

  Log info_;
  Log errors_;
  int target_sm_ = 0;
  bool line_info_ = false;
};

// Fails with FILE_NOT_FOUND.
Image read_image(const char* path);

}  // namespace simgpu
