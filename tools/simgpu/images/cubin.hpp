#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.hpp"
#include "simgpu/interp/launch.hpp"

namespace simgpu {

struct CubinKernel : interp::Kernel {
  int registers = 0;
};

struct CubinVariable {
  std::string name;
  std::uint64_t size = 0;
  std::string initial;  // empty for zeros
  bool constant = false;
};

struct Cubin {
  int abi = 0;
  gpushim::Arch arch;
  int virtual_sm = 0;     // 0 where it is not recorded
  int toolkit_major = 0;  // likewise
  std::vector<CubinKernel> kernels;
  std::vector<CubinVariable> variables;
  std::set<std::string> defined;  // symbols, for linking
  std::set<std::string> undefined;
  std::string debug_ptx;
  std::vector<std::string> link_inputs;  // of one that write_linked_cubin made

  std::set<std::string> kernel_names() const;
};

inline bool is_elf(std::string_view bytes) { return bytes.starts_with("\177ELF"); }
// A copy of the ELF file at `address`, as long as its headers say.
std::string copy_elf(std::uintptr_t address);
Cubin read_cubin(std::string_view bytes);
// An ELF file for `sm` that has no machine code and carries the linker's inputs in its place.
std::string write_linked_cubin(int sm, const std::vector<std::string>& inputs);

}  // namespace simgpu
