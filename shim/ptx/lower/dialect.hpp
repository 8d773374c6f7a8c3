#pragma once

#include <algorithm>

#include "base/arch.hpp"
#include "base/result.hpp"
#include "base/version.hpp"
#include "ptx/header.hpp"
#include "ptx/lower/outcome.hpp"

namespace gpushim::ptx {

// The first GPU on which the lanes of a warp are scheduled independently.
inline constexpr int kFirstIndependentSm = 70;

// What a feature asks of the .target and .version lines.
struct Needs {
  int sm = 0;
  Version version;
  bool locked = false;  // only `a` and `f` targets have it
  int removed_in = 0;   // the first target that no longer has it
  int relaid_in = 0;    // the first target that lays its registers out in a new way
};

// The .target and .version of the output.
struct Dialect {
  Arch arch;
  Version version;
  int source_sm = 0;
  int most_products = 0;  // mma in one function: see matrix/survey.hpp
  Accesses accesses = Accesses::kNative;

  // The GPU whose layouts of wmma fragments the code gets. Code may rely on those of its own
  // target, but on a later GPU the driver would give it that GPU's.
  int layout_sm() const { return std::max(source_sm, arch.sm); }

  bool has(const Needs& needs) const {
    return arch.sm >= needs.sm && version >= needs.version &&
           (arch.sm >= needs.relaid_in || source_sm < needs.relaid_in) &&
           (!needs.locked || arch.lock != Arch::Lock::kNone) &&
           (needs.removed_in == 0 || arch.sm < needs.removed_in);
  }
};

Result<Dialect> choose_dialect(const Header& source, const Target& target);

}  // namespace gpushim::ptx
