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
  bool locked = false;  // only `a` and `f` targets have it
  int removed_in = 0;   // the first target that no longer has it
};

// The .target and .version of the output.
struct Dialect {
  Arch arch;
  Version version;

  bool has(const Needs& needs) const {
    return arch.sm >= needs.sm && version >= needs.version &&
           (!needs.locked || arch.lock != Arch::Lock::kNone) &&
           (needs.removed_in == 0 || arch.sm < needs.removed_in);
  }
};

Result<Dialect> choose_dialect(const Header& source, const Target& target);

}  // namespace gpushim::ptx
