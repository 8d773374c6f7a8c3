// The rewriter's cases against their models: lowered, and as they are if the GPU has them.
#include <algorithm>
#include <bit>
#include <set>

#include "cases/recipe.hpp"
#include "checks/code.hpp"
#include "checks/cuda.hpp"

namespace gpushim::checks {
namespace {

// Of each group, at even steps. The driver takes some tens of milliseconds to compile each.
constexpr std::size_t kSampleSize = 24;

// What PyTorch and llama.cpp use most is in the sample too.
constexpr std::string_view kCommonCases[] = {
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32",
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
    "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16",
    "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32",
    "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32",
    "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32",
    "ldmatrix.sync.aligned.m8n8.x4.shared.b16",
    "cvt.rn.bf16.f32",
    "cvt.rn.bf16x2.f32",
    "cvt.f32.bf16",
    "fma.rn.bf16",
    "fma.rn.bf16x2",
    "dp4a.s32.s32",
    "atom.add.noftz.f16 under contention",
    "atom.add.noftz.bf16 under contention",
    "redux.sync.add.u32 among whole warps",
};

void try_lowered(const Trial& trial, const cases::Case& c) {
  const int gpu = trial.machine.gpu.sm;
  std::vector<int> targets = {gpu};
  std::ranges::copy_if(kOlderTargets, std::back_inserter(targets),
                       [&](int sm) { return sm < gpu; });
  // Equal text is equal code, except that a target before sm_70 keeps a warp in step.
  std::set<std::pair<std::string, bool>> tried;
  for (const int sm : targets) {
    const Rewritten lowered = lowered_for(sm, c.ptx, trial.machine);
    // A refusal is no risk. What the GPU has itself is tried as an older one would get it.
    if (!lowered.refusal.empty() || lowered.families == 0) continue;
    const std::string code = lowered.ptx.substr(lowered.ptx.find(".address_size"));
    if (!tried.emplace(code, sm >= 70).second) continue;
    // The outermost of those that it used, so that at least this very kernel would be refused.
    trial.attempt(ptx::kFamilyNames[std::countr_zero(lowered.families)],
                  fmt::format("{}, for sm_{}", c.name, sm),
                  [&](Finding&) { expect_right(c, lowered.ptx.c_str()); });
    if (!trial.is_thorough) return;
  }
}

void add_group(Checks& checks, ptx::Family family, const cases::Recipes& recipes) {
  for (std::size_t i = 0; const cases::Recipe& recipe : recipes) {
    const bool is_sampled = i++ * kSampleSize % recipes.size() < kSampleSize ||
                            std::ranges::count(kCommonCases, recipe.name) > 0;
    const auto lowered = [recipe](const Trial& trial) { try_lowered(trial, recipe.make()); };
    const auto native = [recipe](const Trial& trial) {
      const cases::Case c = recipe.make();
      if (const auto text = native_form(c.ptx, trial.machine))
        trial.attempt("native", c.name, [&](Finding&) { expect_right(c, text->c_str()); });
    };
    checks.push_back({name_of(family), recipe.name, lowered, {}, is_sampled});
    checks.push_back({"native", recipe.name + ", native", native, {}, is_sampled});
  }
}

}  // namespace

Checks instruction_checks() {
  using enum ptx::Family;
  Checks checks;
  for (const auto group : {matrix_cases::move_cases, matrix_cases::mma_cases,
                           matrix_cases::grid_cases, matrix_cases::wmma_cases}) {
    add_group(checks, kMatrices, cases::recipes_of(group()));
  }
  add_group(checks, kArithmetic, cases::arithmetic());
  add_group(checks, kComparisons, cases::comparisons());
  add_group(checks, kConversions, cases::conversions());
  add_group(checks, kIntegers, cases::integers());
  add_group(checks, kAccesses, cases::accesses());
  add_group(checks, kAtomics, cases::atomics());
  add_group(checks, kBarriers, cases::barriers());
  add_group(checks, kWarps, cases::warps());
  return checks;
}

}  // namespace gpushim::checks
