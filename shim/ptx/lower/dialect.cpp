#include "ptx/lower/dialect.hpp"

#include <algorithm>

#include "ptx/targets.hpp"

namespace gpushim::ptx {
namespace {

// Replacements lean on activemask and its contemporaries.
constexpr Version kOldestDriver = {6, 3};
// Old modules are raised this far, so that replacements can use what the GPU has.
constexpr Version kRoomyVersion = {7, 8};
// The last that a stand-alone ptxas compiles for targets below sm_75.
constexpr Version kLastForOldTargets = {8, 8};
constexpr Version kFirstWithLocks = {8, 0};
constexpr Version kThorRenamed = {9, 0};

// Whether the features that only the source's `a` or `f` target has are in `sm` too.
bool keeps_lock(const Arch& source, int sm) {
  if (source.lock == Arch::Lock::kNone) return false;
  return Arch{source.sm, Arch::Lock::kFamily}.ptx_runs_on(sm);
}

}  // namespace

Result<Dialect> choose_dialect(const Header& source, const Target& target) {
  if (target.sm < kTargets[0].sm) {
    return make_error("sm_{} is too old: PTX can be lowered to sm_50 and later", target.sm);
  }
  if (target.max_ptx < kOldestDriver) {
    return make_error("a driver that reads PTX {} is too old: lowering needs PTX {}",
                      target.max_ptx.text(), kOldestDriver.text());
  }
  const bool is_thor = target.sm == 101 || target.sm == 110;
  const int gpu = !is_thor ? target.sm : target.max_ptx >= kThorRenamed ? 110 : 101;
  // Code for a GPU before sm_70 may count on a warp running in step. NVIDIA's compiler keeps that
  // on later GPUs, but only while the .target is still an old one.
  const bool in_step = source.target.sm < kFirstIndependentSm && gpu >= kFirstIndependentSm;
  const int gpu_or_source = in_step ? source.target.sm : gpu;
  KnownTarget best = kTargets[0];
  for (const KnownTarget& known : kTargets) {
    const bool fits = known.sm == 101 ? gpu_or_source == 101 : known.sm <= gpu_or_source;
    if (fits && known.since <= target.max_ptx) best = known;
  }
  Dialect dialect{
      {best.sm}, std::max({source.version, best.since, kRoomyVersion}), source.target.sm};
  if (best.sm == gpu && keeps_lock(source.target, gpu) && target.max_ptx >= kFirstWithLocks) {
    dialect.arch.lock = Arch::Lock::kArch;
    dialect.version = std::max(dialect.version, kFirstWithLocks);
  }
  dialect.version = std::min(dialect.version, target.max_ptx);
  if (best.sm < 75) dialect.version = std::min(dialect.version, kLastForOldTargets);
  dialect.accesses = target.accesses;
  return dialect;
}

}  // namespace gpushim::ptx
