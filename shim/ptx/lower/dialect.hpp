#pragma once

#include "base/arch.hpp"
#include "base/result.hpp"
#include "base/version.hpp"
#include "ptx/header.hpp"
#include "ptx/lower.hpp"

namespace gpushim::ptx {

// What a feature asks of the .target and .version lines.
struct Needs {
  int sm = 0;
  Version version;
  bool locked = false;    // only `a` and `f` targets have it
  int removed_in = 0;     // the first target that no longer has it
  bool own_wmma = false;  // wmma fragments are laid out by the GPU
};

// The .target and .version of the output.
struct Dialect {
  Arch arch;
  Version version;
  // These depend on the code too: see matrix/survey.hpp.
  bool own_wmma = true;
  int most_products = 0;  // mma in one function, counted for targets before sm_80

  bool has(const Needs& needs) const {
    return arch.sm >= needs.sm && version >= needs.version && (own_wmma || !needs.own_wmma) &&
           (!needs.locked || arch.lock != Arch::Lock::kNone) &&
           (needs.removed_in == 0 || arch.sm < needs.removed_in);
  }
};

Result<Dialect> choose_dialect(const Header& source, const Target& target);

}  // namespace gpushim::ptx
