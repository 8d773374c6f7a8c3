#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/arch.hpp"
#include "base/version.hpp"
#include "ptx/lower/outcome.hpp"
#include "ptx/module.hpp"
#include "ptx/parts.hpp"

namespace gpushim::ptx {

struct Lowered {
  std::string text;
  Arch target;  // the text's .target and .version
  Version version;
  std::vector<Outcome> kernels;  // in the module's order
  // Exported functions that were refused, and variables whose initial value names a refused one.
  std::vector<Outcome> refused_symbols;
  Families families = 0;  // of all its kernels and functions
};

// These fail only for a target out of range, a kernel that the module does not define, or a result
// that grows past its limit.
Result<Lowered> lower_part(const Module& module, const Part& part, const Target& target);
// The kernel gets its own instance of each variable that it uses.
Result<Lowered> lower_kernel(const Module& module, std::string_view name, const Target& target);
// Also keeps exported and .extern symbols that no kernel uses, for a later link.
Result<Lowered> lower_module(const Module& module, const Target& target);

}  // namespace gpushim::ptx
