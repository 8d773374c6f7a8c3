#pragma once

#include <set>
#include <string>
#include <string_view>

#include "base/arch.hpp"
#include "base/version.hpp"

namespace simgpu {

struct PtxHeader {
  gpushim::Version version;
  std::string_view version_text;  // within the module
  gpushim::Arch target;
};

// Fails with INVALID_IMAGE for what is not PTX at all, and INVALID_PTX for a bad header.
PtxHeader read_ptx_header(std::string_view ptx);
std::set<std::string> ptx_kernel_names(std::string_view ptx);

}  // namespace simgpu
