#pragma once

#include <string>
#include <vector>

#include "pack/manifest.hpp"
#include "pack/nvrtc.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::pack {

// What a source is to see of the architecture, whatever target its compiler has to be given.
struct ArchMacros {
  int sm = 0;             // __CUDA_ARCH__
  std::vector<int> list;  // __CUDA_ARCH_LIST__, which CUB puts in its namespace; may be empty

  friend bool operator==(const ArchMacros&, const ArchMacros&) = default;
};

// The PTX of an entry's CUDA C++, through the cache, with these kernels of the original
// instantiated. Its `names` are theirs, in order.
Result<Compiled> compile_source(const Entry& entry, const std::vector<std::string>& kernels,
                                const ArchMacros& macros, Version driver,
                                const toolchain::Places& places);

}  // namespace gpushim::pack
